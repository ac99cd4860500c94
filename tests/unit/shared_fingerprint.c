/* What a shared folder's fingerprint notices, and what it does not. */
#include "rootfs/inputs/shared.h"
#include "util/files.h"
#include "util/process.h"

#undef fail /* cmocka has its own */
#include <setjmp.h>

#include <cmocka.h>

#define SAMPLE "mkdir sub && echo 1 >sub/a && ln -s sub/a link && touch -d @1000 sub/a"

static Digest fingerprint_after(const char *change) {
    char folder[] = "/tmp/trialbox-shared.XXXXXX";
    AUTO_FREE char *script = format_text(SAMPLE " && %s", change);
    Digest digest = {};
    Error error;
    assert_non_null(mkdtemp(folder));
    Program program = {.argv = ARGV("sh", "-c", script), .folder = folder};
    bool taken = process_run(&program, nullptr, nullptr, &error) &&
                 shared_fingerprint(folder, &digest, &error);
    assert_true(remove_tree(AT_FDCWD, folder, &error) && taken);
    return digest;
}

static void names_sizes_times_and_targets_count(void **state) {
    (void)state;
    const char *changes[] = {"mv sub/a sub/b",
                             "echo 2 >>sub/a && touch -d @1000 sub/a",
                             "touch -d @1000.5 sub/a",
                             "ln -sf sub/b link",
                             "mkdir empty",
                             "rm sub/a"};
    Digest first = fingerprint_after("true");
    for (size_t i = 0; i < LENGTH(changes); i++) {
        Digest changed = fingerprint_after(changes[i]);
        assert_string_not_equal(first.hex, changed.hex);
    }
}

static void place_contents_and_the_times_of_folders_do_not(void **state) {
    (void)state;
    Digest first = fingerprint_after("true");
    Digest second = fingerprint_after("echo 2 >sub/a && touch -d @1000 sub/a && touch -d @5 sub");
    assert_string_equal(first.hex, second.hex);
}

static void a_missing_folder_is_named(void **state) {
    (void)state;
    Digest digest;
    Error error;
    assert_false(shared_fingerprint("/nonexistent/data", &digest, &error));
    assert_non_null(strstr(error.text, "/nonexistent/data: No such file"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_sizes_times_and_targets_count),
        cmocka_unit_test(place_contents_and_the_times_of_folders_do_not),
        cmocka_unit_test(a_missing_folder_is_named)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
