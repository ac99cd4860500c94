/* Our string.find, match, gmatch and gsub give what Lua's own do. The cases are in patterns.lua. */
#include "plan/lua/internal.h"

#include <lualib.h>
#include <setjmp.h>

#undef fail /* cmocka has its own */
#include <cmocka.h>

static void patterns_match_as_in_lua(void **state) {
    (void)state;
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    assert_int_equal(luaL_loadfile(lua, "tests/unit/patterns.lua"), LUA_OK);
    luaopen_string(lua);
    patterns_install(lua);
    if (lua_pcall(lua, 1, 0, 0) != LUA_OK)
        fail_msg("%s", lua_tostring(lua, -1));
    lua_close(lua);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(patterns_match_as_in_lua)};
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
