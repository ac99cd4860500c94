-- A run as JUnit XML: a suite for each arm, and a case for each trial.
local branch = require "trialbox.formats.lib.branch"
local filters = require "trialbox.formats.lib.filters"
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.formats.native"

local OUTCOMES = {
  failed = { element = "failure", key = "reason", fallback = "the verifier did not pass it" },
  ungraded = { element = "skipped", key = "reason", fallback = "the task has no verifier" },
  error = { element = "error", key = "error", fallback = "an error" },
}
local ENTITIES = { ["<"] = "&#60;", [">"] = "&#62;", ["&"] = "&#38;", ['"'] = "&#34;", ["\n"] = "&#10;",
  ["\t"] = "&#9;" }

--- An attribute's value. A NUL is spelled as in the other reports, and XML has no way to say U+FFFE or U+FFFF.
---@param text string
---@return string
local function escape(text)
  if text:find "^[%w _.-]*$" then return text end
  text = native.escape((text:gsub("\0", "\xc0\x80")))
  return (text:gsub("\xef\xbf[\xbe\xbf]", "\u{fffd}"):gsub('[<>&"\n\t]', ENTITIES))
end

---@type fun(name: string, value?: string): string
local function property(name, value)
  return value and ('<property name="%s" value="%s"/>'):format(name, escape(value)) or ""
end

---@return table<string, number>
local function new_totals()
  return { passed = 0, failed = 0, ungraded = 0, error = 0, seconds = 0 }
end

---@param tag string
---@param name string
---@param totals table<string, number>
local function open_suite(tag, name, totals)
  local tests = totals.passed + totals.failed + totals.ungraded + totals.error
  io.write(('%s name="%s" tests="%d" failures="%d" errors="%d" skipped="%d" time="%.3f">\n'):format(tag, escape(name),
    tests, totals.failed, totals.error, totals.ungraded, totals.seconds))
end

---@type fun(row: trialbox.RowView, outcome: { key: string, fallback: string }): string
local function word_outcome(row, outcome)
  local message = row[outcome.key]
  return type(message) == "string" and escape(message) or outcome.fallback
end

---@param run trialbox.Run
---@param arm integer
---@param label string
---@param is_branch boolean
local function write_cases(run, arm, label, is_branch)
  local out, format, class = io.stdout, string.format, escape(label)
  local messages = {} -- by the way in which trials ended, so that only the first row of each is read
  for row, status, seconds, task, number, suspect, way in run.trials(arm) do
    local outcome, ending = OUTCOMES[status], "/>\n"
    local step = is_branch and " from step " .. format("%.0f", json.number(row.branched_at, 0)) or ""
    if outcome then
      local message = messages[way] or word_outcome(row, outcome)
      if way then messages[way] = message end
      ending = format('><%s message="%s">trial %s</%s></testcase>\n', outcome.element, message, row.id,
        outcome.element)
    elseif suspect then
      local reasons = ""
      for _, reason in ipairs(row.suspect) do reasons = reasons .. "\nsuspect: " .. json.string(reason, "") end
      ending = format("><system-out>%s</system-out></testcase>\n", escape("trial " .. row.id .. reasons))
    end
    out:write(format('    <testcase classname="%s" name="%s #%d%s" time="%.3f"%s', class, escape(task), number, step,
      seconds, ending))
  end
end

---@type trialbox.Format
return {
  report = function(run)
    local labels, by_arm, all = run.arms(), {}, new_totals()
    for arm in ipairs(labels) do
      local totals = new_totals()
      for _, status, seconds in run.trials(arm) do
        totals[status], totals.seconds = totals[status] + 1, totals.seconds + seconds
      end
      for key, amount in pairs(totals) do all[key] = all[key] + amount end
      by_arm[arm] = totals
    end
    local branched = branch.summarize(run)
    local properties = property("filter", run.filters and filters.describe(run.filters))
      .. property("branch", branched and branch.name_origin(branched))
    io.write '<?xml version="1.0" encoding="UTF-8"?>\n'
    open_suite("<testsuites", json.string(run.about().name, ""), all)
    for arm, label in ipairs(labels) do
      open_suite("  <testsuite", label, by_arm[arm])
      if properties ~= "" then io.write("    <properties>", properties, "</properties>\n") end
      write_cases(run, arm, label, branched ~= nil)
      io.write "  </testsuite>\n"
    end
    io.write "</testsuites>\n"
  end,
}
