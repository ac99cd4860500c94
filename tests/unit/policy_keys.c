/* The parser's table of keys, against all that describes it. Runs in the project's top folder. */
#include "policy.h"
#include "util/files.h"
#include "util/json.h"

#undef fail /* cmocka has its own */
#include <setjmp.h>

#include <cmocka.h>

static const cJSON *resolve(const cJSON *schema, const cJSON *node) {
    node = json_get(node, "items") ? json_get(node, "items") : node;
    const char *reference = json_text(node, "$ref", nullptr);
    return reference ? json_get(json_get(schema, "$defs"), path_name(reference)) : node;
}

static void expect_same_keys(const cJSON *schema, const cJSON *node, const Key *keys) {
    const cJSON *properties = json_get(resolve(schema, node), "properties");
    int count = 2; /* comment and $schema */
    for (; keys->name; keys++, count++) {
        if (!json_get(properties, keys->name))
            fail_msg("the schema lacks %s", keys->name);
        if (keys->keys)
            expect_same_keys(schema, json_get(properties, keys->name), keys->keys);
    }
    assert_int_equal(cJSON_GetArraySize(properties), count);
}

static void the_schema_has_just_the_parsers_keys(void **state) {
    (void)state;
    Error error;
    AUTO_JSON *schema = json_read_file("policies/policy.schema.json", MIB, &error);
    assert_non_null(schema);
    expect_same_keys(schema, schema, policy_keys);
}

static void expect_mentions(const char *text, const char *format, const Key *keys) {
    for (; keys && keys->name; keys++) {
        AUTO_FREE char *mention = format_text(format, keys->name);
        if (!strstr(text, mention))
            fail_msg("no mention of %s", keys->name);
        expect_mentions(text, format, keys->keys);
    }
}

static void the_manual_and_the_man_page_name_each_key(void **state) {
    (void)state;
    const char *pages[][2] = {{"docs/policy.md", "`%s`"}, {"docs/man/trialbox-policy.5", " %s"}};
    for (size_t i = 0; i < LENGTH(pages); i++) {
        AUTO_BUFFER text = {};
        Error error;
        assert_true(file_read(pages[i][0], MIB, &text, &error));
        expect_mentions(buffer_text(&text), pages[i][1], policy_keys);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_schema_has_just_the_parsers_keys),
                                       cmocka_unit_test(the_manual_and_the_man_page_name_each_key)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
