/* The codec's bytes in each format, and what a strict extractor makes and refuses. */
#include "util/archive/archive.h"
#include "util/files.h"

#include <setjmp.h>

#include <cmocka.h>

#define HEADER "d\0\xed\1\1\0\0\0\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0a"
#define CASE(format, bytes) {format, bytes, sizeof(bytes) - 1}

static const struct {
    TreeFormat format;
    const char *bytes;
    size_t length;
} cases[] = {
    CASE(TREE_PLAIN, HEADER),
    CASE(TREE_OWNERS, "\3\0\0\0\4\0\0\0\0\4\0\0" HEADER),
    CASE(TREE_MARKED, "+" HEADER "."),
    CASE(TREE_LAYERS, HEADER "E\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
};

static void each_format_has_its_bytes(void **state) {
    (void)state;
    const Entry entry = {ENTRY_FOLDER, 0755, S_ISGID, 3, 4, 0, 2, "a", false};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char written[100];
        AUTO_FCLOSE FILE *stream = fmemopen(written, sizeof written, "w");
        entry_write(stream, cases[i].format, &entry);
        assert_true(tree_write_end(stream, cases[i].format));
        assert_int_equal(ftell(stream), cases[i].length);
        assert_memory_equal(written, cases[i].bytes, cases[i].length);
    }
}

static void a_stream_cut_anywhere_is_an_error(void **state) {
    (void)state;
    Entry entry;
    Error error;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        for (size_t length = 1; length <= cases[i].length; length++) {
            AUTO_FCLOSE FILE *stream = fmemopen((void *)cases[i].bytes, length, "r");
            int read;
            while ((read = entry_read(stream, cases[i].format, &entry, &error)) > 0)
                assert_string_equal(entry.path, "a");
            assert_int_equal(read, length == cases[i].length ? 0 : -1);
        }
    }
}

static bool add(Extractor *extractor, EntryKind kind, const char *path, int64_t time) {
    Entry entry;
    Error error;
    entry_describe(&entry, kind, path, &(struct stat){.st_size = 1});
    entry.time = (uint64_t)time;
    return extractor_add_bytes(extractor, &entry, ".", &error);
}

static void a_strict_extractor_is_exact_and_takes_only_a_walk(void **state) {
    (void)state;
    char path[] = "/tmp/trialbox-archive-XXXXXX";
    assert_non_null(mkdtemp(path));
    AUTO_CLOSE int root = open(path, FOLDER_FLAGS);
    Extractor extractor = extractor_start_strict(root, getegid(), 0700, 0);
    assert_true(add(&extractor, ENTRY_FOLDER, "a", 5000000007));
    assert_true(add(&extractor, ENTRY_FILE, "a/old", -1250000000));
    assert_true(add(&extractor, ENTRY_LINK, "link", 0));
    const char *refused[] = {"link", "link/x", "a/late", "missing/x", "/x", "..", "../x", ".", ""};
    for (size_t i = 0; i < LENGTH(refused); i++)
        assert_false(add(&extractor, ENTRY_FILE, refused[i], 0) ||
                     add(&extractor, ENTRY_FOLDER, refused[i], 0));
    assert_false(add(&extractor, ENTRY_OWNER, "new", 0));
    assert_true(extractor_finish(&extractor));

    struct stat folder = {}, file = {};
    Error error;
    assert_true(fstatat(root, "a", &folder, 0) == 0 && fstatat(root, "a/old", &file, 0) == 0);
    assert_true(remove_tree(AT_FDCWD, path, &error));
    assert_true(folder.st_mode == (S_IFDIR | 0500) && file.st_mode == (S_IFREG | 0400));
    assert_true(folder.st_mtim.tv_sec == 5 && folder.st_mtim.tv_nsec == 7);
    assert_true(file.st_mtim.tv_sec == -2 && file.st_mtim.tv_nsec == 750000000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_has_its_bytes),
        cmocka_unit_test(a_stream_cut_anywhere_is_an_error),
        cmocka_unit_test(a_strict_extractor_is_exact_and_takes_only_a_walk),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
