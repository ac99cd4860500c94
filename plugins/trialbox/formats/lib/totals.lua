-- What takes one pass over an arm's trials: how they ended, pass@k, and the time, tokens and money that they used.
local PASS_AT_K_MAX = 1000
local REASON_BYTES = 300

local totals = {}

--- nil for NaN and the infinities. A whole number becomes an integer, which JSON shows without ".0".
---@type fun(value: number): number?
local function figure(value)
  return value - value == 0 and (math.tointeger(value) or value) or nil
end

---@type fun(value: any): integer
local function as_count(value)
  return type(value) == "number" and math.floor(math.min(math.max(value, 0), 0xffffffff)) or 0
end

---@type fun(value: any): string
local function as_reason(value)
  local text = type(value) == "string" and value or ""
  return #text <= REASON_BYTES and text or text:sub(1, REASON_BYTES + 1):match "^(.*)[^\x80-\xbf]" or ""
end

--- `groups` holds each reason's group by that reason, and in the order of first sight.
---@type fun(groups: table, reason: string, trials: integer)
local function count_reason(groups, reason, trials)
  if not groups[reason] then
    groups[reason] = { reason = reason, trials = 0 }
    groups[#groups + 1] = groups[reason]
  end
  groups[reason].trials = groups[reason].trials + trials
end

--- Counts so many trials that ended like this row. Only the keys that `number_ending` of dataset.c lists may be read.
---@type fun(arm: table, row: trialbox.RowView, trials: integer)
local function count_ending(arm, row, trials)
  local status, ended, grade = row.status, row.ended, as_count(row.grade)
  arm.extensions[as_count(row.extension)] = true
  arm.latest_grade = math.max(arm.latest_grade, grade)
  if grade > 1 and (status == "passed" or status == "failed") then arm.regraded = arm.regraded + trials end
  if ended == "refusal" then arm.refusals = arm.refusals + trials end
  if ended == "length" then arm.cut_off = arm.cut_off + trials end
  if ended == "budget" then count_reason(arm.budget_stops, as_reason(row.stop_reason), trials) end
  if status == "failed" and row.no_verdict == true then
    arm.no_verdict = arm.no_verdict + trials
    count_reason(arm.no_verdict_reasons, as_reason(row.reason), trials)
  end
end

--- For each k, adds a task's chances that any, and that all, of k of its graded trials pass.
---@type fun(arm: table, passed: integer, graded: integer)
local function add_task(arm, passed, graded)
  local any, all, tasks, none, every = arm.pass_at_k, arm.pass_all_k, arm.tasks_at_k, 1, 1
  for k = 1, math.min(graded, PASS_AT_K_MAX) do
    local left = graded - k + 1
    none = left > passed and none * ((left - passed) / left) or 0
    every = k <= passed and every * ((passed - k + 1) / left) or 0
    any[k], all[k], tasks[k] = (any[k] or 0) + (1 - none), (all[k] or 0) + every, (tasks[k] or 0) + 1
  end
end

--- If a trial's amount is unknown (NaN), so is each sum that it is in, unless it `may_be_nothing`.
---@type fun(sums: table, status: string, amount: number, may_be_nothing: boolean)
local function add_amount(sums, status, amount, may_be_nothing)
  if amount == amount then sums.is_known = true elseif may_be_nothing then return end
  sums[status] = sums[status] + amount
end

---@type fun(arm: table, sums: table): { total: number?, per_trial: number?, per_success: number? }
local function sum_usage(arm, sums)
  if not sums.is_known then return {} end
  local graded = sums.passed + sums.failed
  local without_errors = graded + sums.ungraded
  return { total = figure(without_errors + sums.error), per_trial = figure(without_errors / (arm.trials - arm.errors)),
    per_success = figure(graded / arm.passed) }
end

---@return table
local function new_sums()
  return { passed = 0, failed = 0, ungraded = 0, error = 0 }
end

---@type fun(arm: table, trials: function)
local function count_trials(arm, trials)
  local time, all_tokens, money = new_sums(), new_sums(), new_sums()
  local rows, counts, endings, last_task, passed, graded = {}, {}, {}, nil, 0, 0
  for row, status, _, task, _, _, ending, seconds, tokens, cost in trials do
    if not ending then
      count_ending(arm, row, 1)
    elseif rows[ending] then
      counts[ending] = counts[ending] + 1
    else
      rows[ending], counts[ending], endings[#endings + 1] = row, 1, ending
    end
    if task ~= last_task then
      add_task(arm, passed, graded)
      last_task, passed, graded = task, 0, 0
    end
    if status == "passed" then passed = passed + 1 end
    if status == "passed" or status == "failed" then graded = graded + 1 end
    add_amount(time, status, seconds, status == "error")
    add_amount(all_tokens, status, tokens, status == "error")
    add_amount(money, status, cost, status == "error" or tokens == 0)
  end
  add_task(arm, passed, graded)
  for _, ending in ipairs(endings) do count_ending(arm, rows[ending], counts[ending]) end
  arm.seconds, arm.tokens, arm.cost = sum_usage(arm, time), sum_usage(arm, all_tokens), sum_usage(arm, money)
end

--- Adds those figures to the arm, under the keys of docs/results.md. It also gains `budget_stops`, `regraded`,
--- `latest_grade`, and the set of the `extensions` that ran its trials.
---@param arm table
---@param trials function the iterator of `run.trials`
function totals.add(arm, trials)
  arm.refusals, arm.cut_off, arm.no_verdict, arm.regraded, arm.latest_grade = 0, 0, 0, 0, 0
  arm.extensions, arm.budget_stops, arm.no_verdict_reasons = {}, {}, {}
  arm.pass_at_k, arm.pass_all_k, arm.tasks_at_k = {}, {}, {}
  count_trials(arm, trials)
  arm.tasks = arm.tasks_at_k[1] or 0
  for k, tasks in ipairs(arm.tasks_at_k) do
    arm.pass_at_k[k], arm.pass_all_k[k] = figure(arm.pass_at_k[k] / tasks), figure(arm.pass_all_k[k] / tasks)
  end
  local most = 0
  for _, group in ipairs(arm.no_verdict_reasons) do
    if group.trials > most then arm.no_verdict_reason, most = group.reason, group.trials end
  end
end

return totals
