/* The map, by example and against a plain array. */
#include "util/map.h"

#include <setjmp.h>

#include <cmocka.h>

static void a_value_stays_in_place_while_other_keys_are_set(void **state) {
    (void)state;
    AUTO_MAP map = {};
    map_set(&map, "first", "kept");
    const char *kept = map_get(&map, "first");
    for (int i = 0; i < 1000; i++)
        map_put(&map, &i, sizeof i, &i, sizeof i);
    assert_ptr_equal(map_get(&map, "first"), kept);
    map_set(&map, "first", kept + 1);
    assert_string_equal(map_get(&map, "first"), "ept");
}

static void keys_are_bytes_and_are_numbered_as_they_come(void **state) {
    (void)state;
    AUTO_MAP map = {};
    assert_int_equal(map_find(&map, "", 0), MAP_ABSENT);
    assert_int_equal(map_add(&map, "a\0b", 3), 0);
    assert_int_equal(map_add(&map, "a\0c", 3), 1);
    assert_int_equal(map_add(&map, "", 0), 2);
    assert_int_equal(map_add(&map, "a\0b", 3), 0);
    assert_null(map_set_once(&map, "a", 1, "one"));
    assert_string_equal(map_set_once(&map, "a", 1, "two"), "one");
}

static void json_is_sorted_by_key(void **state) {
    (void)state;
    AUTO_MAP map = {};
    AUTO_BUFFER text = {};
    map_set(&map, "é", "3");
    map_set(&map, "b", "2");
    map_set(&map, "B", "1");
    AUTO_JSON *json = map_to_json(&map);
    json_print(&text, json);
    assert_string_equal(text.data, "{\"B\":\"1\",\"b\":\"2\",\"é\":\"3\"}");
}

static void it_agrees_with_an_array_through_puts_and_removals(void **state) {
    (void)state;
    AUTO_MAP map = {};
    unsigned values[300] = {}, seed = 1;
    size_t count = 0;
    for (unsigned step = 1; step < 100000; step++) {
        size_t key = (size_t)rand_r(&seed) % LENGTH(values);
        const unsigned *found = map_lookup(&map, &key, sizeof key);
        assert_int_equal(found ? *found : 0, values[key]);
        count -= !!values[key];
        values[key] = rand_r(&seed) % 2 ? step : 0;
        count += !!values[key];
        if (values[key])
            map_put(&map, &key, sizeof key, &step, sizeof step);
        else
            map_remove(&map, &key, sizeof key);
        assert_int_equal(map.count, count);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_stays_in_place_while_other_keys_are_set),
        cmocka_unit_test(keys_are_bytes_and_are_numbered_as_they_come),
        cmocka_unit_test(json_is_sorted_by_key),
        cmocka_unit_test(it_agrees_with_an_array_through_puts_and_removals),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
