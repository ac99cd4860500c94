-- An agent with no model. It changes one operator at a time, runs the repo's tests and says why.
local tb = require "trialbox"

local FILE = "shop/pricing.py"
local SWAPS = {
  { " > ", " >= " }, { " >= ", " > " }, { " <= ", " < " }, { " <= ", " >= " }, { " or ", " and " },
  { " + ", " - " }, { " * ", " + " }, { " // ", " * " }, { " + ", " * " }, { " * ", " // " },
  { "min(", "max(" }, { "max(", "min(" },
}

---@alias shop.Edit { line: integer, from: string, to: string, at: integer }

--- Every single swap on the lines of code from `first` to `last`, in an order drawn from the seed.
---@param lines string[]
---@param first integer
---@param last integer
---@param seed integer
---@return shop.Edit[]
local function list_edits(lines, first, last, seed)
  local edits = {}
  for number = first, last do
    for _, swap in ipairs(SWAPS) do
      local at = not lines[number]:find('"""') and lines[number]:find(swap[1], 1, true)
      if at then
        seed = (seed * 1103515245 + 12345) % 2147483648
        local edit = { line = number, from = swap[1], to = swap[2], at = at }
        table.insert(edits, seed // 65536 % (#edits + 1) + 1, edit)
      end
    end
  end
  return edits
end

---@param lines string[]
---@param edit shop.Edit
---@return string[]
local function apply(lines, edit)
  local edited, line = tb.join(lines), lines[edit.line]
  edited[edit.line] = line:sub(1, edit.at - 1) .. edit.to .. line:sub(edit.at + #edit.from)
  return edited
end

--- Writes the lines and runs the tests. Returns how many cases are wrong, and by how much in all.
---@param sandbox trialbox.Sandbox
---@param name string
---@param lines string[]
---@return integer wrong, number distance
local function measure(sandbox, name, lines)
  sandbox:write(FILE, table.concat(lines, "\n") .. "\n")
  local output, distance = sandbox:run({ "python3", "tests/check.py", name }).stdout, 0
  for actual, expected in output:gmatch("is (%-?%d+), not (%d+)") do
    distance = distance + math.abs(tonumber(actual) - tonumber(expected))
  end
  return math.tointeger(tonumber(output:match("(%d+) of %d+ wrong"))) or 99, distance
end

--- The lines to search: those that the docs give for the function, or else all.
---@param sandbox trialbox.Sandbox
---@param trial trialbox.Trial
---@param count integer
---@return integer first, integer last
local function choose_lines(sandbox, trial, count)
  local first, last = (sandbox:read("docs/layout.md") or ""):match(trial.task .. ": lines (%d+)%-(%d+)")
  if not first then
    trial:step("reasoning", "No docs say where " .. trial.task .. " is. I will search the whole file.")
    return 1, count
  end
  trial:step("reasoning", ("The docs put %s on lines %s to %s."):format(trial.task, first, last))
  return math.tointeger(tonumber(first)) or 1, math.tointeger(tonumber(last)) or count
end

--- A search that may run the tests `tries` times. With `climb`, it builds on edits that help.
---@param options { id: string, tries: integer, climb?: boolean }
---@return trialbox.Agent
return function(options)
  return tb.agents.lua { id = options.id, run = function(sandbox, trial)
    local best = {}
    for line in assert(sandbox:read(FILE)):gmatch("(.-)\n") do best[#best + 1] = line end
    local first, last = choose_lines(sandbox, trial, #best)
    local _, least = measure(sandbox, trial.task, best)
    local seed = trial.trial * 7919 -- for each task and repeat its own, but the same in every arm
    for _, byte in utf8.codes(trial.task) do seed = (seed * 31 + byte) % 2147483648 end
    local edits = list_edits(best, first, last, seed)
    for _ = 1, options.tries do
      local edit = table.remove(edits)
      if not edit then break end
      local lines = apply(best, edit)
      trial:step("reasoning", ("Perhaps line %d should be `%s`."):format(edit.line, lines[edit.line]:match("%S.*")))
      local wrong, distance = measure(sandbox, trial.task, lines)
      if wrong == 0 then return ("Fixed line %d of %s."):format(edit.line, FILE) end
      if options.climb and distance < least then
        trial:step("reasoning", "That is nearer, so I will keep it and go on from there.")
        best, least = lines, distance
        edits = list_edits(best, first, last, seed + #edits)
      end
    end
    sandbox:write(FILE, table.concat(best, "\n") .. "\n")
    trial:step("reasoning", "Nothing that I tried makes the tests pass. I give up.")
    return "I could not fix it."
  end }
end
