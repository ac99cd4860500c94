-- To extend a run after seeing its results gives a chance finding another try. This counts those looks.
local json = require "trialbox.formats.lib.json"

local looks = {}

--- How often the run was extended when it had results; and the last extension that replaced some, or 0.
---@type fun(run: trialbox.Run): { extended: integer, redone: integer }
function looks.history(run)
  local history, extensions = { extended = 0, redone = 0 }, run.recorded "extensions"
  for number, extension in ipairs(type(extensions) == "table" and extensions or {}) do
    local entry = json.object(extension)
    if entry.finished ~= 0 then history.extended = history.extended + 1 end
    if type(entry.redo) == "table" and entry.redo[1] then history.redone = number end
  end
  return history
end

---@type fun(arm: table): integer
local function first_extension(arm)
  local first = next(arm.extensions) or 0
  for number in pairs(arm.extensions) do first = math.min(first, number) end
  return first
end

--- The looks at these pairs of arms: one when they could first be compared, and one for each later extension that
--- gave them trials. `--redo` wipes out the rows that would show that, so all up to it count.
---@type fun(dataset: trialbox.Dataset, arm_pairs: trialbox.Pair[]): integer
function looks.count(dataset, arm_pairs)
  local seen, count = {}, 1
  local function see(run, extension)
    if seen[run] and not seen[run][extension] then count = count + 1 end
    seen[run] = seen[run] or {}
    seen[run][extension] = true
  end
  for _, pair in ipairs(arm_pairs) do
    local both = { dataset.arms[pair.before], dataset.arms[pair.after] }
    for i, arm in ipairs(both[1].trials > 0 and both[2].trials > 0 and both or {}) do
      local start = both[3 - i].run == arm.run and first_extension(both[3 - i]) or 0
      for extension in pairs(arm.extensions) do see(arm.run, math.max(extension, start)) end
      local redone = dataset.histories[arm.run + 1].redone
      for extension = 0, redone > 0 and redone or -1 do see(arm.run, extension) end
    end
  end
  return count
end

return looks
