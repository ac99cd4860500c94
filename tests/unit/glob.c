/* Pruning a walk by a pattern must never lose a match. */
#include "util/glob.h"

#include <setjmp.h>

#include <cmocka.h>

static void folders_that_cannot_match_are_passed_over(void **state) {
    (void)state;
    assert_true(glob_reaches_into("/tmp/*/a.png", "tmp/x"));
    assert_false(glob_reaches_into("/tmp/*.png", "tmp/x"));
    assert_false(glob_reaches_into("/tmp/**/*.png", "usr"));
    assert_true(glob_reaches_into("/tmp/**/*.png", "tmp/x/y"));
    assert_true(glob_reaches_into("*.png", "usr"));
}

static void add_names(Buffer *out, const char *const *names, size_t count, unsigned *seed) {
    for (int left = 1 + rand_r(seed) % 4; left; left--)
        buffer_printf(out, "%s%s", names[(size_t)rand_r(seed) % count], left > 1 ? "/" : "");
}

static void each_folder_above_a_match_is_entered(void **state) {
    (void)state;
    const char *const names[] = {"a", "b", "*", "**", "[ab]"};
    unsigned seed = 1;
    for (int i = 0; i < 20000; i++) {
        AUTO_BUFFER pattern = {};
        AUTO_BUFFER path = {};
        buffer_reserve(&path, 0);
        add_names(&pattern, names, LENGTH(names), &seed);
        add_names(&path, names, 2, &seed);
        bool matches = glob_matches(pattern.data, path.data);
        for (char *slash; matches && (slash = strrchr(path.data, '/'));) {
            *slash = '\0';
            assert_true(glob_reaches_into(pattern.data, path.data));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_that_cannot_match_are_passed_over),
        cmocka_unit_test(each_folder_above_a_match_is_entered),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
