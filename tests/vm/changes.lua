-- An agent renames, replaces and deletes folders. The verifier must see just that.
local tb = require "trialbox"

local tasks = {}
for _, scratch in ipairs { "disk", "memory" } do
  tasks[#tasks + 1] = {
    id = scratch,
    environment = { scratch = scratch },
    verify = { run = [[
      found=$(find . -mindepth 1 | sort | xargs) && echo "$found" &&
        test "$found" = "./lib ./lib/a ./lib/deep ./lib/deep/b ./old ./old/new" &&
        test "$(cat lib/a lib/deep/b)" = 132 && test ! -e /tmp/trace
    ]] },
  }
end

return tb.experiment {
  fixtures = {
    { text = "1", at = "src/a" },
    { text = "2", at = "src/deep/b" },
    { text = "3", at = "old/c" },
    { text = "4", at = "gone/d" },
  },
  tasks = tasks,
  agents = {
    tb.agents.command { id = "idle", run = "true" },
    tb.agents.command { id = "mover", run = [[
      perl -e 'rename "src", "lib" or die $!' && printf 3 >>lib/a &&
        rm -r old gone && mkdir old && touch old/new /tmp/trace
    ]] },
  },
}
