-- Why an arm's trials did not pass: one cause for each failed trial, and the commonest reasons in the rows' own words.
local json = require "trialbox.formats.lib.json"

local EXAMPLES, REASONS_LISTED = 3, 10
local REASON_BYTES = 300
local REASONS_MAX = 10000 -- different ones in an arm; a reason that is first met after so many is not listed
local NUMBER = "%f[%w]%d+%.?%d*"
local BARE_REASON = "^the verifier ended with status %d+$" -- as verdict/outcome.lua words it
local SHORT_TAIL, LONG_TAIL = 160, 4096 -- bytes at the end of a verifier's output
local LIMITS = { memory = "memory", disk = "disk", pids = "processes" }

local failures = {}

---@class trialbox.Cause
---@field id string in the JSON
---@field title string of its column
---@field meaning string
---@field applies fun(row: trialbox.RowView, ended: any): any true, or the reason in words
---@field quotes_verifier? boolean that reason ends with the verifier's

---@type fun(value: any): any[]
local function as_list(value)
  return type(value) == "table" and value or {}
end

---@type fun(row: trialbox.RowView, ended: any): string?
local function find_limit(row, ended)
  local limit = LIMITS[ended]
  for _, hit in ipairs(as_list(row.limits_hit)) do limit = limit or LIMITS[hit] end
  return limit and "the agent reached its limit on " .. limit
end

---@type fun(row: trialbox.RowView): string?
local function find_held_back(row)
  local paths, why = as_list(row.ignored_changes), as_list(row.ignored_reasons)[1]
  return paths[1] and ("the verifier did not get the changes to %s%s%s"):format(json.string(paths[1], "a file"),
    type(why) == "string" and " (" .. why .. ")" or "", paths[2] and " and others" or "")
end

--- The verifier has still judged what the agent left, so its reason follows.
---@type fun(row: trialbox.RowView): string|false
local function find_exit(row)
  local code, reason = json.number(row.exit_code, 0), json.string(row.reason, "")
  return code ~= 0 and ("the agent exited with status %.0f%s"):format(code, reason ~= "" and "; " .. reason or "")
end

--- A trial's cause is the first of these that applies.
---@type trialbox.Cause[]
failures.CAUSES = {
  { id = "time", title = "Time", meaning = "the agent was still at work when its time ran out",
    applies = function(_, ended) return ended == "timeout" end },
  { id = "budget", title = "Budget", meaning = "the agent used up its allowance of model calls, tokens or dollars",
    applies = function(row, ended) return ended == "budget" and (row.stop_reason or true) end },
  { id = "refusal", title = "Refusal", meaning = "the model, or its provider's filter, declined to go on",
    applies = function(_, ended) return ended == "refusal" end },
  { id = "length", title = "Length", meaning = "the model's last reply was cut off, or its context was full",
    applies = function(_, ended) return ended == "length" end },
  { id = "stopped", title = "Stopped", meaning = "a hook or plugin of the experiment stopped the agent",
    applies = function(row, ended) return ended == "stopped" and (row.stop_reason or true) end },
  { id = "limit", title = "Limit", meaning = "the agent ran out of memory, disk or processes", applies = find_limit },
  { id = "no_verdict", title = "No verdict", meaning = "the verifier broke on the agent's work",
    applies = function(row) return row.no_verdict == true and (row.reason or true) end },
  { id = "held_back", title = "Held back", applies = find_held_back,
    meaning = "the task kept some of the agent's changes from the verifier, which may be why it failed" },
  { id = "crashed", title = "Crashed", meaning = "the agent's program exited with an error", applies = find_exit,
    quotes_verifier = true },
  { id = "rejected", title = "Rejected", meaning = "the agent finished, and the verifier did not accept its work",
    applies = function(row) return row.reason or true end, quotes_verifier = true },
}

--- Only the keys that `number_ending` of dataset.c lists may decide this.
---@type fun(row: trialbox.RowView): { cause: string, reason: any, is_bare: boolean }?
local function explain(row)
  local ended = row.ended
  for _, cause in ipairs(failures.CAUSES) do
    local reason = cause.applies(row, ended)
    if reason then
      local is_bare = cause.quotes_verifier and json.string(row.reason, ""):find(BARE_REASON) ~= nil
      return { cause = cause.id, reason = reason, is_bare = is_bare or false }
    end
  end
end

--- The last line from `start` on that has a letter or digit, without colours and the rules drawn around it.
---@type fun(file: file*, start: integer): string?
local function find_last_line(file, start)
  local tail = file:seek("set", start) and file:read(LONG_TAIL) or ""
  local backwards = (tail:find("\x1b", 1, true) and tail:gsub("\x1b%[[%d;]*m", "") or tail):reverse()
  for line, after in backwards:gmatch "([^\r\n]+)()" do
    if start > 0 and after > #backwards then return nil end -- the line starts further back
    if line:find "[%w\x80-\xff]" then return line:match "^[%s=]*(.*)":reverse():match "^[%s=]*(.*)" end
  end
end

--- That of the verifier's output. Most are found in the short tail, which is far quicker.
---@type fun(run: trialbox.Run, row: trialbox.RowView): string?
local function read_last_line(run, row)
  local file <close>, _, size = run.try_open(row, "verifier")
  if not file then return nil end
  return find_last_line(file, math.max(size - SHORT_TAIL, 0)) or find_last_line(file, math.max(size - LONG_TAIL, 0))
end

--- Counts a trial in the group with that key. `groups` holds each by its key, and in the order of first sight.
---@type fun(groups: table, key: string, row: trialbox.RowView): table
local function count_in(groups, key, row)
  local group = groups[key]
  if not group then
    group = { trials = 0, examples = {}, order = #groups }
    groups[key], groups[#groups + 1] = group, group
  end
  group.trials = group.trials + 1
  if group.trials <= EXAMPLES then group.examples[group.trials] = row.id end
  return group
end

--- Reasons that differ only in their numbers are one group, whose text has N for each number that varies.
---@type fun(groups: table, reason: any, row: trialbox.RowView)
local function count_reason(groups, reason, row)
  if type(reason) ~= "string" or reason == "" then return end
  local text = #reason > REASON_BYTES and reason:sub(1, REASON_BYTES):gsub("[\xc2-\xf4][\x80-\xbf]*$", "") .. "…"
    or reason
  local key = groups[text] and text or text:gsub(NUMBER, "0")
  if not groups[key] and #groups == REASONS_MAX then return end
  local group = count_in(groups, key, row)
  group.first = group.first or text
  if text == group.first then return end
  if not group.varies then
    group.varies, group.numbers = {}, {}
    for number in group.first:gmatch(NUMBER) do group.numbers[#group.numbers + 1] = number end
  end
  local place = 0
  for number in text:gmatch(NUMBER) do
    place = place + 1
    if number ~= group.numbers[place] then group.varies[place] = "N" end
  end
end

--- The largest groups first, each with these keys.
---@type fun(groups: table, keys: string[]): table[]
local function rank(groups, keys)
  table.sort(groups, function(a, b) return a.trials > b.trials or a.trials == b.trials and a.order < b.order end)
  local ranked = json.list {}
  for i, group in ipairs { table.unpack(groups, 1, REASONS_LISTED) } do
    local place = 0
    group.text = not group.varies and group.first or group.first and group.first:gsub(NUMBER, function()
      place = place + 1
      return group.varies[place]
    end)
    ranked[i] = json.pick(group, keys)
  end
  return ranked
end

--- The `failures` of the summary's nth arm.
---@type fun(run: trialbox.Run, arm: integer): { causes: table[], reasons: table[], errors: table[] }
function failures.of_arm(run, arm)
  local causes, reasons, errors, known = {}, {}, {}, {}
  for row, status, _, _, _, _, ending in run.trials(arm) do
    local found = known[ending] or status == "failed" and explain(row) or status == "error" and { reason = row.error }
    if found then
      if ending then known[ending] = found end
      if found.cause then count_in(causes, found.cause, row).cause = found.cause end
      local line = found.is_bare and read_last_line(run, row)
      count_reason(found.cause and reasons or errors, line and found.reason .. ": " .. line or found.reason, row)
    end
  end
  local members = { "text", "trials", "examples" }
  return json.pick({ causes = rank(causes, { "cause", "trials", "examples" }), reasons = rank(reasons, members),
    errors = rank(errors, members) }, { "causes", "reasons", "errors" })
end

return failures
