#include "plan/input.h"

#include "util/files.h"

static bool read_at(Reader *reader, void *target) {
    Input *input = target;
    AUTO_FREE char *written = NULL;
    if (!read_name(reader, &written))
        return false;
    if (!(input->at = path_clean(written)))
        return fail(reader->error,
                    "may not hold \"..\"; an absolute path leads outside the workspace");
    input->at_folder = !*input->at || written[strlen(written) - 1] == '/';
    return true;
}

#define SHARED_FIELDS                                                                              \
    {"at", read_at, 0, false},                                                                     \
        {"include", read_strings, offsetof(Input, repo.filter.include), false}, {                  \
        "exclude", read_strings, offsetof(Input, repo.filter.exclude), false                       \
    }

static bool read_repo(Reader *reader, void *target) {
    static const Field fields[] = {
        {"url", read_name, offsetof(Input, repo.url), true},
        {"ref", read_name, offsetof(Input, repo.ref), false},
        {"history", read_flag, offsetof(Input, repo.history), false},
        SHARED_FIELDS,
        {0},
    };
    Input *input = target;
    input->place = reader_place(reader);
    input->repo.history = true;
    return lua_istable(reader->lua, -1) ? read_fields(reader, fields, input)
                                        : read_name(reader, &input->repo.url);
}

static bool read_fixture(Reader *reader, void *target) {
    static const Field fields[] = {
        {"path", read_name, offsetof(Input, path), false},
        {"text", read_bytes, offsetof(Input, text), false},
        {"executable", read_flag, offsetof(Input, executable), false},
        {"unpack", read_switch, offsetof(Input, unpack), false},
        SHARED_FIELDS,
        {0},
    };
    Input *input = target;
    input->place = reader_place(reader);
    if (!(lua_istable(reader->lua, -1) ? read_fields(reader, fields, input)
                                       : read_name(reader, &input->path)))
        return false;
    if (!input->path == !input->text.data)
        return fail(reader->error, "needs either \"path\" or \"text\"");
    return input->path || (input->at && !input->at_folder) ||
           fail(reader->error, "a text needs \"at\", the name of its file");
}

static bool read_file(Reader *reader, void *input) {
    bool repo = false;
    if (lua_istable(reader->lua, -1)) {
        lua_pushliteral(reader->lua, "url");
        repo = lua_rawget(reader->lua, -2) != LUA_TNIL;
        lua_pop(reader->lua, 1);
    }
    return repo ? read_repo(reader, input) : read_fixture(reader, input);
}

static bool read_inputs(Reader *reader, Read read, Inputs *inputs) {
    return read_list(reader, read, sizeof(Input), &inputs->items, &inputs->count);
}

bool read_repos(Reader *reader, void *inputs) {
    return read_inputs(reader, read_repo, inputs);
}

bool read_fixtures(Reader *reader, void *inputs) {
    return read_inputs(reader, read_fixture, inputs);
}

bool read_files(Reader *reader, void *target) {
    Inputs *inputs = target;
    if (!read_inputs(reader, read_file, inputs))
        return false;
    if (!lua_istable(reader->lua, -1)) {
        inputs->items->at = copy_text("");
        inputs->items->at_folder = true;
    }
    return true;
}

void inputs_free(Inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        Input *input = &inputs->items[i];
        repo_free(&input->repo);
        free(input->path);
        buffer_free(&input->text);
        free(input->at);
        free(input->place.path);
    }
    free(inputs->items);
}
