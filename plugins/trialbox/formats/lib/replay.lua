-- What a replay adds to the table at its end: the trials that left their recording.
local native = require "trialbox.formats.native"
local numbers = require "trialbox.formats.lib.numbers"

local DIVERGENCES_SHOWN = 20

---@param run trialbox.Run
local function print_divergences(run)
  local count, lines = 0, {}
  for row in run.rows() do
    local diverged = row.diverged
    if type(diverged) == "table" then
      count = count + 1
      if count <= DIVERGENCES_SHOWN then
        lines[count] = ("%s diverged at step %s: %s"):format(row.id, diverged.step or 0, diverged.reason or "")
      end
    end
  end
  io.write("\nreplay: ", numbers.counted(count, "trial"), " diverged\n")
  for _, line in ipairs(lines) do io.write("  ", (native.line(line)), "\n") end
end

return { print_divergences = print_divergences }
