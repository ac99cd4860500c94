/* An arena gives the same tree as json_parse, or the same error, for texts with seeded mistakes. */
#include "util/json_arena.h"

#include <setjmp.h>

#include <cmocka.h>

static void assert_same_tree(const cJSON *a, const cJSON *b) {
    for (; a && b; a = a->next, b = b->next) {
        assert_int_equal(a->type, b->type);
        assert_int_equal(a->valueint, b->valueint);
        assert_memory_equal(&a->valuedouble, &b->valuedouble, sizeof(double));
        assert_string_equal(a->string ? a->string : "none", b->string ? b->string : "none");
        assert_string_equal(a->valuestring ? a->valuestring : "none",
                            b->valuestring ? b->valuestring : "none");
        assert_same_tree(a->child, b->child);
    }
    assert_true(!a && !b);
}

/* Returns whether the arena read it by itself. */
static bool compare(JsonArena *arena, const char *text, size_t length) {
    Error error, expected_error;
    AUTO_JSON *expected = json_parse(text, length, &expected_error);
    assert_same_tree(json_arena_parse(arena, text, length, &error), expected);
    if (!expected)
        assert_string_equal(error.text, expected_error.text);
    return expected && !arena->parsed;
}

static void rows_with_mistakes_read_alike(void **state) {
    (void)state;
    static const char row[] =
        "{\"a\":\"x\\n\\\"é\",\"b\":[1,-20,0.5,3.0,-0.0,[]],\"\":{\"a\":null},"
        "\"c\": true,\"e\":false,\"ab\":0.30000000000000004,\"u\":12345678901234}";
    static const char alphabet[] = "abeu\"\\/{}[]:,.-+0019 \n\t\0\xff";
    AUTO(json_arena_free) JsonArena arena = {};
    unsigned seed = 1;
    assert_true(compare(&arena, row, sizeof row - 1));
    for (int round = 0; round < 50000; round++) {
        char text[sizeof row];
        memcpy(text, row, sizeof row);
        for (int i = 0; i <= round % 3; i++) {
            size_t place = (size_t)rand_r(&seed) % sizeof row;
            text[place] = alphabet[(size_t)rand_r(&seed) % (sizeof alphabet - 1)];
        }
        compare(&arena, text, round % 10 ? sizeof row - 1 : (size_t)rand_r(&seed) % sizeof row);
    }
}

static void numbers_read_alike(void **state) {
    (void)state;
    AUTO(json_arena_free) JsonArena arena = {};
    unsigned seed = 2;
    for (int round = 0; round < 20000; round++) {
        double number = (rand_r(&seed) - 1e9) * 1e3 / (1 << rand_r(&seed) % 31);
        AUTO_FREE char *text = format_text("%.*f", round % 20, number);
        compare(&arena, text, strlen(text));
    }
}

static void deep_and_long_lists_read_alike(void **state) {
    (void)state;
    AUTO(json_arena_free) JsonArena arena = {};
    for (size_t size = 1; size < 200000; size *= 3) {
        AUTO_BUFFER deep = {};
        AUTO_BUFFER wide = {};
        for (size_t i = 0; i < size; i++)
            buffer_add_text(&wide, i ? ",1" : "[1");
        buffer_add_char(&wide, ']');
        for (size_t i = 0; i < 2 * size; i++)
            buffer_add_char(&deep, i < size ? '[' : ']');
        compare(&arena, deep.data, deep.length);
        compare(&arena, wide.data, wide.length);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_with_mistakes_read_alike),
        cmocka_unit_test(numbers_read_alike),
        cmocka_unit_test(deep_and_long_lists_read_alike),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
