#include "plan/pack_mark.h"
#include "results/format_1.h"
#include "results/run_folder.h"
#include "run/lock.h"
#include "run/pack/pack.h"
#include "run/pack/secrets.h"
#include "util/files.h"

#define STREAM_BUFFER_SIZE (256 << 10)

static Digest write_part(FILE *out, const char *kind, const Buffer *text) {
    Digest digest = digest_of(text->data, text->length);
    fprintf(out, "%s %s %zu\n", kind, digest.hex, text->length);
    fwrite(buffer_text(text), 1, text->length, out);
    return digest;
}

/* A source that loses a credential gets a new digest, and so a new pin. */
static bool write_sources(const Packing *packing, const Screen *screen, FILE *out, Error *error) {
    AUTO(map_free) StringMap pins = {};
    map_load(&pins, json_get(packing->recorded, "pins"), "");
    if (!sources_load_late_pins(packing->sources, &pins, error))
        return false;
    AUTO_JSON *all = map_to_json(&pins);
    JSON_EACH (pin, all) {
        AUTO_BUFFER text = {};
        if (!starts_with(pin->string, "source:"))
            continue;
        if (!sources_read_copy(packing->sources, pin->valuestring, &text, error) ||
            !screen_source(screen, pin->string + strlen("source:"), &text, error))
            return false;
        map_set(&pins, pin->string, write_part(out, "source", &text).hex);
    }
    json_set(packing->recorded, "pins", map_to_json(&pins));
    return true;
}

static bool add_task_keys(const cJSON *task, void *text, Error *) {
    AUTO_JSON *line = cJSON_CreateObject();
    json_set_copy(line, "id", json_get(task, "id"));
    json_set_copy(line, "keys", json_get(task, "keys"));
    json_print_line(text, line);
    return true;
}

/* With them, drift can name its key. The `meta` comes from the sources again. */
static bool write_task_keys(const Packing *packing, const Screen *screen, cJSON *plan, FILE *out,
                            Error *error) {
    AUTO_BUFFER text = {};
    if (!run_folder_read_tasks(packing->sources, add_task_keys, &text, error) ||
        !screen_source(screen, "tasks.jsonl", &text, error))
        return false;
    if (text.length <= SOURCE_SIZE_MAX)
        json_set_text(plan, PACKED_TASKS, write_part(out, "source", &text).hex);
    return true;
}

/* Only what opens the run again: nothing of its grades, or of where it ran or came from. */
static bool write_plan(const Packing *packing, const Screen *screen, FILE *out, Error *error) {
    AUTO_JSON *plan = cJSON_CreateObject();
    AUTO_BUFFER text = {};
    for (const char *const *key =
             ARGV("format", "name", "file", "created", "trialbox", "tasks", "arms", "repeats",
                  "total", "earlier_sizes", "branch", OLD_PLAN_PIN, "lock", "pins");
         *key; key++)
        json_set_copy(plan, *key, json_get(packing->recorded, *key));
    if (!write_task_keys(packing, screen, plan, out, error))
        return false;
    json_print_indented(&text, plan);
    if (!screen_source(screen, "run.json", &text, error))
        return false;
    write_part(out, "plan", &text);
    return true;
}

static bool write_all_parts(FILE *out, void *context, Error *error) {
    static char buffer[STREAM_BUFFER_SIZE];
    const Packing *packing = context;
    /* In a folder with a default ACL, the umask counts for nothing. */
    if (fchmod(fileno(out), 0600) < 0)
        return fail_errno(error, "can't close it to other users");
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    AUTO_STRINGS layers = {};
    AUTO_SCREEN screen;
    if (!screen_start(&screen, packing->plan, packing->guess, error))
        return false;
    fprintf(out, PACK_MARK "%d\n", PACK_FORMAT);
    if (!write_sources(packing, &screen, out, error) || !write_plan(packing, &screen, out, error))
        return false;
    fputs(PACK_LAYERS_LINE, out);
    return lock_layers(packing->recorded, &layers, error) &&
           layers_export(&packing->plan->store, &layers, nullptr, &screen.inspector, out, error);
}

bool pack_write(const Packing *packing, const char *path, Error *error) {
    if (access(path, F_OK) == 0 && !is_pack(path))
        return fail(error, "%s is there already, and is not a pack", path);
    mode_t mask = umask(077);
    bool written = file_replace_with(path, write_all_parts, (void *)packing, error);
    umask(mask);
    return written || fail_within(error, "can't pack");
}
