#include "run/remote/keys.h"

#include "gateway/secret_file.h"
#include "results/shards.h"
#include "units.h"
#include "util/files.h"

#include <sodium.h>

#define KEYS_FILE "work/keys"
#define KEY_FILE_SIZE_MAX (64 * KIB)
#define ENCRYPTED_SIZE_MAX (64 * MIB)

static bool add_named(const cJSON *job_spec, cJSON *variables, Error *error) {
    JSON_EACH (name, json_get(json_get(job_spec, "target"), "env"))
        if (getenv(json_as_text(name)))
            json_set_text(variables, json_as_text(name), getenv(json_as_text(name)));
    JSON_EACH (name, json_get(job_spec, "variables")) {
        if (!getenv(json_as_text(name)))
            return fail(error, "the variable %s is not set", json_as_text(name));
        json_set_text(variables, json_as_text(name), getenv(json_as_text(name)));
    }
    JSON_EACH (path, json_get(job_spec, "files")) {
        AUTO_BUFFER text = {};
        AUTO_FREE char *name = secret_file_variable(json_as_text(path));
        if (!file_read(json_as_text(path), KEY_FILE_SIZE_MAX, &text, error))
            return false;
        json_set_text(variables, name, buffer_text(&text));
    }
    return true;
}

cJSON *keys_collect(const cJSON *job_spec, Error *error) {
    cJSON *variables = cJSON_CreateObject();
    if (!add_named(job_spec, variables, error))
        json_free(&variables);
    return variables;
}

void keys_set_environment(const cJSON *variables, bool replace) {
    JSON_EACH (variable, cJSON_IsObject(variables) ? variables : nullptr)
        setenv(variable->string, json_as_text(variable), replace);
}

/* Adds our environment, as sbatch normally would, less the variables of any job that we are in. */
static void add_environment(cJSON *variables) {
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = format_text("%.*s", (int)strcspn(*entry, "="), *entry);
        if (!starts_with(name, "SLURM") && !same_text(name, JOB_KEY_VARIABLE))
            json_set_text(variables, name, getenv(name) ? getenv(name) : "");
    }
}

/* Each key encrypts one message, so the nonce can be all zeros. */
static const unsigned char nonce[crypto_secretbox_NONCEBYTES];

bool keys_encrypt(const char *run_folder, const cJSON *job_spec, Error *error) {
    AUTO_JSON *variables = keys_collect(job_spec, error);
    AUTO_FREE char *path = path_join(run_folder, KEYS_FILE);
    AUTO_BUFFER text = {};
    unsigned char key[crypto_secretbox_KEYBYTES];
    char hex[2 * sizeof key + 1];
    if (!variables)
        return false;
    if (sodium_init() < 0)
        return fail(error, "can't start libsodium");
    add_environment(variables);
    json_print(&text, variables);
    crypto_secretbox_keygen(key);
    size_t size = text.length + crypto_secretbox_MACBYTES;
    AUTO_FREE unsigned char *encrypted = allocate(size, 1);
    crypto_secretbox_easy(encrypted, (unsigned char *)text.data, text.length, nonce, key);
    setenv(JOB_KEY_VARIABLE, sodium_bin2hex(hex, sizeof hex, key, sizeof key), true);
    return file_replace(path, encrypted, size, error);
}

bool keys_decrypt(const char *run_folder, Error *error) {
    AUTO_FREE char *path = path_join(run_folder, KEYS_FILE);
    AUTO_CLOSE int fd = open_fresh(path);
    AUTO_BUFFER text = {};
    const char *hex = getenv(JOB_KEY_VARIABLE);
    unsigned char key[crypto_secretbox_KEYBYTES] = {};
    if (fd < 0)
        return fail_errno(error, "%s", path);
    if (!file_read_descriptor(fd, ENCRYPTED_SIZE_MAX, &text, error))
        return fail_within(error, "%s", path);
    unsigned char *bytes = (unsigned char *)buffer_reserve(&text, 1) - text.length;
    if (!hex || sodium_init() < 0 ||
        sodium_hex2bin(key, sizeof key, hex, strlen(hex), nullptr, nullptr, nullptr) < 0 ||
        crypto_secretbox_open_easy(bytes, bytes, text.length, nonce, key) < 0)
        return fail(error, "the job's " JOB_KEY_VARIABLE " is missing, or does not open %s", path);
    unsetenv(JOB_KEY_VARIABLE);
    buffer_resize(&text, text.length - crypto_secretbox_MACBYTES);
    AUTO_JSON *variables = json_parse(text.data, text.length, error);
    keys_set_environment(variables, false);
    return variables;
}

void keys_remove(const char *run_folder) {
    AUTO_FREE char *path = path_join(run_folder, KEYS_FILE);
    unlink(path);
}
