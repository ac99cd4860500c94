-- Whether an eval script's log shows that an instance is resolved, by the rules of SWE-bench 5.
local eval_script = require "trialbox.swebench.eval_script"
local parsers = require "trialbox.swebench.parsers"

---@class trialbox.SwebenchTests
---@field parser string
---@field fail_only boolean a test counts as passed unless the log says that it failed
---@field FAIL_TO_PASS string[]
---@field PASS_TO_PASS string[]

local FAULT_MARKERS = { ">>>>> Patch Apply Failed", ">>>>> Reset Failed", ">>>>> Tests Errored",
  ">>>>> Tests Timed Out" }
local PARSED_MAX = 32 << 20 -- which takes less than the time for which a plugin may compute
local PASSING = { PASSED = true, XFAIL = true }
local FAILING = { FAILED = true, ERROR = true }

--- What follows the first start marker, up to the next marker.
---@param log string
---@return string
local function between_markers(log)
  local part = log:sub(select(2, log:find(eval_script.START, 1, true)) + 1)
  for _, marker in ipairs { eval_script.START, eval_script.END } do
    part = part:sub(1, (part:find(marker, 1, true) or 0) - 1)
  end
  return part
end

--- The tests' exit status, as text. It is "0" if the log has none.
---@param log string
---@return string
local function find_exit_code(log)
  local _, stop = log:find(eval_script.EXIT_CODE, 1, true)
  while stop do
    local code = log:match("^:%s*(%-?%d+)", stop + 1)
    if code then return code end
    _, stop = log:find(eval_script.EXIT_CODE, stop + 1, true)
  end
  return "0"
end

--- Why the log says nothing of the tests; or else their statuses, as parsers.parse gives them.
---@param log string
---@param parser string
---@return string? why
---@return table<string, string>? statuses
---@return string[]? ids
---@return table<string, true>? failed
local function read_log(log, parser)
  for _, marker in ipairs(FAULT_MARKERS) do
    if log:find(marker, 1, true) then return ('the log has "%s"'):format(marker) end
  end
  if not eval_script.has_markers(log) then return "the eval script did not come to the end of the tests" end
  -- The rest of the log may be far longer, as when the script shows a repo's first commit.
  local output = between_markers(log)
  if #output > PARSED_MAX then return ("the tests printed over %d MiB"):format(PARSED_MAX >> 20) end
  local statuses, ids, failed = parsers.parse(parser, output)
  if #ids == 0 and #log + #output <= PARSED_MAX then statuses, ids, failed = parsers.parse(parser, log) end
  if #ids == 0 then return "the log has no test's result" end
  local exit_code, has_failure = find_exit_code(log), false
  for _, status in pairs(statuses) do has_failure = has_failure or FAILING[status] end
  -- The work can print passes of its own.
  if tonumber(exit_code) ~= 0 and not has_failure then
    return ("the tests ended with status %s, but their log shows no failure"):format(exit_code)
  end
  return nil, statuses, ids, failed
end

--- The data sets have ids that were cut at a space within their parameters, such as "test_a[log(photon". Such an id
--- stands for the tests that start with it, if they all pass or none does. Returns the status of each such id.
---@param tests trialbox.SwebenchTests
---@param statuses table<string, string>
---@param ids string[]
---@return table<string, string|false>
local function resolve_cut_ids(tests, statuses, ids)
  local is_cut, lengths, found = {}, {}, {}
  for _, list in ipairs { tests.FAIL_TO_PASS, tests.PASS_TO_PASS } do
    for _, id in ipairs(list) do
      if not statuses[id] and select(2, id:gsub("%[", "")) > select(2, id:gsub("%]", "")) then
        is_cut[id], lengths[#id] = true, true
      end
    end
  end
  for length in next, lengths do
    for _, other in ipairs(ids) do
      local id, status = other:sub(1, length), statuses[other]
      if is_cut[id] and found[id] == nil then
        found[id] = status
      elseif found[id] and PASSING[found[id]] ~= PASSING[status] then
        found[id] = false
      end
    end
  end
  return found
end

--- The listed tests whose failure a later line of the log has replaced.
---@param tests trialbox.SwebenchTests
---@param statuses table<string, string>
---@param failed table<string, true>
---@return string[]
local function list_overruled(tests, statuses, failed)
  local replaced, ids, overruled = {}, {}, {}
  for id in next, failed do
    if not FAILING[statuses[id]] then replaced[id], ids[#ids + 1] = "FAILED", id end
  end
  local cut = resolve_cut_ids(tests, replaced, ids)
  for _, list in ipairs { tests.FAIL_TO_PASS, tests.PASS_TO_PASS } do
    for _, id in ipairs(list) do overruled[#overruled + 1] = (replaced[id] or cut[id]) and id or nil end
  end
  return overruled
end

---@param log string
---@param tests trialbox.SwebenchTests
---@return trialbox.Verdict
---@return string[]? overruled
return function(log, tests)
  local why, statuses, ids, failed = read_log(log, tests.parser)
  if not (statuses and ids and failed) then
    return { passed = false, reason = why, scores = { fail_to_pass = 0, pass_to_pass = 0 } }
  end
  local reasons, scores, cut = {}, {}, resolve_cut_ids(tests, statuses, ids)
  for _, list in ipairs { "FAIL_TO_PASS", "PASS_TO_PASS" } do
    local good, bad, first = 0, 0, nil
    for _, id in ipairs(tests[list]) do
      local status = statuses[id] or cut[id]
      if tests.fail_only then status = statuses[id] == "FAILED" and "FAILED" or "PASSED" end
      -- A skip fixes nothing, and breaks nothing. A word that only starts like a status counts neither way.
      if PASSING[status] or status == "SKIPPED" and list == "PASS_TO_PASS" then
        good = good + 1
      elseif not status or FAILING[status] or status == "SKIPPED" then
        bad, first = bad + 1, first or ("%s (%s)"):format(id, status and status:lower() or "no result")
      end
    end
    scores[list:lower()] = bad == 0 and 1 or good / (good + bad)
    reasons[#reasons + 1] = first and ("%d of %d in %s did not pass, first %s"):format(bad, #tests[list], list, first)
  end
  return { passed = #reasons == 0, reason = reasons[1] and table.concat(reasons, "; "), scores = scores },
    list_overruled(tests, statuses, failed)
end
