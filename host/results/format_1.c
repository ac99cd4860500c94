#include "results/format_1.h"

#include "util/digest.h"
#include "util/files.h"

/* Built-in plugins that have been rewritten since format 1 and give the same trials as they did:
 * the digest then, and the digest of the rewritten file. Any further change is drift again. */
static const char *const rewritten_plugins[][2] = {
    /* treatments.lua */
    {"c2b689685b5b9c7469b38b3f2425cff351cf71a2977de686e97383a228c82f80",
     "da5a1be1b6d806005c7aac1ee3c8f4967df946d04cb5984db74ce532d0adfb61"},
    /* agents/shell.lua */
    {"c3ace593dee9fd8ee4ab760beef532880236349db7e51c42ed8a14cb2eb4fc6a",
     "5d4901656eff254bf23390765342428e873144a7258bb378f24d9c59b466e638"},
    /* programs/init.lua */
    {"be87304bab3c000d3b5c72d0b7b096f8a12dfacadd7c716e92103dc5e5cdecfd",
     "c6d4ee283c92044011be4e888d715c94fe5c7846591e24d19db955bd8fcda4a3"},
    /* init.lua */
    {"0b4b129335aed2deab93ff3267b2f842e793a6125a45277a65c77612371ecc6b",
     "2e5bc01d4e0b181209aad3e5ac06a0de88b30dca9a84416bb29cc9f825cf20bb"},
    /* agents/codex.lua */
    {"9285f98bc41fdcaec6a982b7e3ccabdc1e9ec692f978648c192670f2657ae28c",
     "044d850fbabf197df25717e873a5e182d448939367f5fbc71573efafbb553103"},
    /* mcp.lua */
    {"20b5944ab074b7708bf86c90bcf5467eb0fa6a1282a840d35624d52cab8f06a5",
     "f219d035eb30c642b4a2ff6bc544d8df23d5034abe8ebbb6a41a32c5bc6802c2"},
    /* models.lua */
    {"f9041096440b8d1d16ea3719d74ea59b0504704fe032c7847d2ca928056f68e6",
     "546be9a3baa771830e762cfc5010cffcfbb16f1a93d0eb1614863f9cad460bd3"},
    /* shell/dialects.lua */
    {"3b9b48a9753db20ba7080d4dbe98c085a38989168ce7a9fde5a3add8c7df62fa",
     "6a1c4027e2a91f27f80115f6909bf4064c6050375b9ed603dc06fcf19415e828"},
    /* agents/claude_code.lua */
    {"a62626625685ad4c2ffb926a29b2d60a44d28b0e742e80daa883937a789bc17f",
     "d394a396e2b78cfe31cf39924d8f575451634464edaa3d844f80f531d52b1846"},
    /* agents/gemini_cli.lua */
    {"282d8db5d5fdb109e6cd22ced11210122fcbb9d9edf3902a8092f392f0fc09c8",
     "4bfc424ca09aed14b2c38545b050c00c3070ad736d8fa5c07bcd950d05ac7dc5"},
    /* steps.lua */
    {"4b5183d96b332a0cb5718fd49589c58a15c00536b809044a4b22861b4529f2d5",
     "c73403c967fd705e7d9752b2662ea701b84bde3339397ad6031152f5515c819e"},
    /* hooks/blocked_network.lua */
    {"73db631c90d992534621269c9eed68ab8e1d02a9debef334261badc2ce0d0c68",
     "404040af8e3b38c2b9cbd24e148841627b3c80b5120c53202fe199c9eeac6d1d"},
    /* hooks/loops.lua */
    {"1f64d1176bc35f0dc1c2d0e392faa8a9e7b97846e3190ae252e4f2e55f202053",
     "5bf8add606d9018ff6479790b2869ef36de9bfe85c00028250a24bf9b75a6f28"},
    /* hooks/missing_tools.lua */
    {"3a3af865cfa8e638ea0c207cd975168ba3e84ada028fdcf90a4a2760db59f451",
     "066104bad7f56e862c7429326a9710673a6872d94ac2601ee2f3b283a1f8805b"},
    /* hooks/peeking.lua */
    {"137d45535ac7798d7617332387fe177e326194b78abeb2fafc33417d659ec43d",
     "38265cce8b4519c996d3b425e7556ca0773d04d08f716137d645d73b55452f11"},
    /* hooks/repeated_failures.lua */
    {"eadefb925e76e2dc765d747e6e197c9b23e697791dd3e0b26cad6bc16e74d678",
     "da7c2c3347a04f2144b8fa2048da71da9532c7846f5067c020b2c1bc8d7842f6"},
    /* hooks/stalls.lua */
    {"1fc12f34d6e6116a9c60e63498bd37b91034772a50df2668b1e71699c528d5af",
     "0612949f9d91fcda1cb5ab7f9be991b13962cb465dbc3a8d18645066dc857907"},
};

/* The plugins' default versions at the time of format 1, which did not pin them. */
static const char *const default_versions[][2] = {
    {"value:default version of claude_code", "2.1.358"},
    {"value:default version of codex", "0.177.4"},
    {"value:default version of gemini_cli", "0.72.0"},
    {"value:default version of shell", "1"},
    {"value:default version of loops", "1"},
};

/* `regrade --file` may have read the experiment from another folder. */
static const char *find_experiment(const cJSON *pins, const char *file) {
    const char *found = nullptr;
    JSON_EACH (pin, pins) {
        const char *path = starts_with(pin->string, "source:") ? strchr(pin->string, ':') + 1 : "";
        if (same_text(path, file) || (!found && same_text(path_name(path), path_name(file))))
            found = path;
    }
    return found;
}

/* Format 1 kept the pins of the first grade as the run's, and its lock lacked the later verifiers'
 * layers. */
static void take_latest_grade(cJSON *plan) {
    cJSON *regrades = json_get(plan, "regrades"),
          *layers = json_get(json_get(plan, "lock"), "layers");
    const cJSON *pins =
        json_get(cJSON_GetArrayItem(regrades, cJSON_GetArraySize(regrades) - 1), "pins");
    const char *file =
        cJSON_IsObject(pins) ? find_experiment(pins, json_text(plan, "file", "")) : nullptr;
    if (!file || !cJSON_IsObject(regrades->child))
        return;
    json_set_text(plan, "file", file);
    json_set_copy(regrades->child, "earlier_pins", json_get(plan, "pins"));
    json_set_copy(plan, "pins", pins);
    JSON_EACH (pin, cJSON_IsArray(layers) ? pins : nullptr)
        if (strstr(pin->string, "-fixture:") &&
            digest_parse(json_text(pins, pin->string, ""), &(Digest){}))
            cJSON_AddItemToArray(layers, cJSON_CreateString(pin->valuestring));
}

void format_1_upgrade(cJSON *plan) {
    json_set_number(plan, "format", 2);
    json_set_number(plan, OLD_PLAN_PIN, 1);
    JSON_EACH (task, json_get(plan, "tasks"))
        cJSON_DeleteItemFromObjectCaseSensitive((cJSON *)task, "meta");
    take_latest_grade(plan);
    for (size_t i = 0; cJSON_IsObject(json_get(plan, "pins")) && i < LENGTH(default_versions); i++)
        json_set_text(json_get(plan, "pins"), default_versions[i][0], default_versions[i][1]);
    JSON_EACH (pin, json_get(plan, "pins"))
        for (size_t i = 0; cJSON_IsString(pin) && i < LENGTH(rewritten_plugins); i++)
            if (same_text(pin->valuestring, rewritten_plugins[i][0]))
                cJSON_SetValuestring((cJSON *)pin, rewritten_plugins[i][1]);
}

const char *format_1_error_stage(const cJSON *row) {
    return json_text(row, "error_stage",
                     cJSON_IsNumber(json_get(row, "changed_files")) ? "verifier"
                     : json_text(row, "started", nullptr)           ? "agent"
                                                                    : "start");
}
