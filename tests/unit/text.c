/* Sizes, times, globs and JSON: by example, and by seeded property. */
#include "util/text.h"
#include "units.h"
#include "util/encoding.h"
#include "util/glob.h"
#include "util/json.h"

#include <setjmp.h>
#include <sodium/utils.h>

#include <cmocka.h>

static void sizes_and_times_read_as_people_write_them(void **state) {
    (void)state;
    uint64_t value;
    const char *two_gib[] = {"2G", "2GiB", "2 gb", " 2048M ", "0.001953125t"};
    for (size_t i = 0; i < LENGTH(two_gib); i++)
        assert_true(parse_size(two_gib[i], &value) && value == 2 * GIB);
    const char *ninety_minutes[] = {"90m", "1h30m", "1.5 hours", "1h 29min 60s"};
    for (size_t i = 0; i < LENGTH(ninety_minutes); i++)
        assert_true(parse_duration(ninety_minutes[i], &value) && value == 90 * MINUTE);
    const char *neither[] = {"",     "5", "-1m",  "1e3m",           "0x1m",
                             "1,5m", "m", "infm", "99999999999999m"};
    for (size_t i = 0; i < LENGTH(neither); i++)
        assert_false(parse_size(neither[i], &value) || parse_duration(neither[i], &value));
}

static void globs_match_as_in_gitignore(void **state) {
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"*.py", "a/b/c.py", true},
        {"a/*.py", "a/b/c.py", false},
        {"a/**/c.py", "a/c.py", true},
        {"shop/**", "shop/a/b", true},
        {"shop/**", "x/shop/a", false},
        {"tests/", "a/tests/t", true},
        {"/tests", "a/tests", false},
        {"./a", "a/b", true},
        {"a", "ab", false},
        {"**/x/y", "x/x/y", true},
        {"/..", "a", false},
        {"*", ".hidden", true},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(glob_matches(cases[i].pattern, cases[i].path), cases[i].matches);
}

static void any_bytes_print_as_json_and_as_safe_text(void **state) {
    (void)state;
    static const char alphabet[] = "a\"\\\0\n\033\x7f\xc2\x9b\xe2\x80\xae\xed\xa0\xff";
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        char bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = alphabet[(size_t)rand_r(&seed) % (sizeof alphabet - 1)];
        AUTO_JSON *node = json_new_text(bytes, sizeof bytes);
        AUTO_BUFFER text = {};
        Error error;
        json_print(&text, node);
        AUTO_JSON *again = json_parse(text.data, text.length, &error);
        assert_true(cJSON_IsString(again));
        text_escape(&text, bytes, sizeof bytes);
        uint32_t code;
        for (size_t i = 0, size; i < text.length; i += size) {
            assert_int_not_equal(size = utf8_decode(text.data + i, text.length - i, &code), 0);
            assert_true(code == '\n' ||
                        (code >= ' ' && code != 0x7f && code != 0x9b && code != 0x202e));
        }
    }
}

static void numbers_survive_printing(void **state) {
    (void)state;
    unsigned seed = 2;
    for (int round = 0; round < 5000; round++) {
        double number = rand_r(&seed) * 1e6 / (rand_r(&seed) + 1.0);
        AUTO_BUFFER text = {};
        json_print_number(&text, number);
        assert_true(strtod(text.data, nullptr) == number);
        AUTO_FREE char *brief = format_text("%de%d", rand_r(&seed) % 2001 - 1000, round % 20 - 9);
        AUTO_FREE char *expected = format_text("%.15g", strtod(brief, nullptr));
        buffer_resize(&text, 0);
        json_print_number(&text, strtod(brief, nullptr));
        assert_string_equal(text.data, expected);
    }
}

static void base64_agrees_with_libsodium(void **state) {
    (void)state;
    unsigned char bytes[300];
    char expected[2 * sizeof bytes];
    unsigned seed = 3;
    for (size_t length = 0; length < sizeof bytes; length++) {
        AUTO_BUFFER plain = {};
        AUTO_BUFFER url = {};
        AUTO_BUFFER back = {};
        for (size_t i = 0; i < length; i++)
            bytes[i] = (unsigned char)rand_r(&seed);
        base64_encode(&plain, bytes, length, BASE64_PLAIN);
        base64_encode(&url, bytes, length, BASE64_URL);
        assert_string_equal(plain.data, sodium_bin2base64(expected, sizeof expected, bytes, length,
                                                          sodium_base64_VARIANT_ORIGINAL));
        assert_string_equal(url.data, sodium_bin2base64(expected, sizeof expected, bytes, length,
                                                        sodium_base64_VARIANT_URLSAFE_NO_PADDING));
        assert_true(base64_decode(&back, plain.data));
        assert_int_equal(back.length, length);
        assert_memory_equal(back.data, bytes, length);
    }
    AUTO_BUFFER refused = {};
    for (const char *const *bad = ARGV("A", "AA", "AA=", "A===", "AAAA=", "AA==AAAA", "AA-A", "=");
         *bad; bad++)
        assert_false(base64_decode(&refused, *bad));
    assert_int_equal(refused.length, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_times_read_as_people_write_them),
        cmocka_unit_test(globs_match_as_in_gitignore),
        cmocka_unit_test(any_bytes_print_as_json_and_as_safe_text),
        cmocka_unit_test(numbers_survive_printing),
        cmocka_unit_test(base64_agrees_with_libsodium),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
