-- What a report says of a branch (docs/branch.md): where it came from, and the chance of passing from each step.
local json = require "trialbox.formats.lib.json"
local native = require "trialbox.formats.native"
local numbers = require "trialbox.formats.lib.numbers"
local section = require "trialbox.formats.lib.section"
local statistics = require "trialbox.formats.statistics"

local FALL_LEVEL = 0.01 -- stricter than a verdict's, since every pair of steps is tried
local BAR_WIDTH = 10
local DIVERGENCES_SHOWN = 5

local KEYS = { "path", "trial", "status", "model", "say", "curve", "lost", "divergences", "changed_times" }
local POINT_KEYS = { "step", "text", "trials", "passed", "diverged", "errors", "rate", "low", "high" }

local count, percent = numbers.count, numbers.percent
local COLUMNS = {
  { "From step", "step", count }, { "Counted", "trials", count }, { "Passed", "passed", count },
  { "Diverged", "diverged", count, optional = true }, { "Errors", "errors", count, optional = true },
  { "Chance of passing", "rate", percent }, { "95% interval", "interval", percent }, { "", "bar" },
  { "The original's reply", "text" },
}

local branch = {}

--- Of the pairs of steps that clearly differ, the one with the largest fall; and of those, the nearest.
---@type fun(curve: table[]): { after: integer, by: integer }?
local function find_loss(curve)
  local lost, largest = nil, 0
  for gap = 1, #curve - 1 do
    for i = 1, #curve - gap do
      local early, late = curve[i], curve[i + gap]
      if early.rate and late.rate and early.rate - late.rate > largest
        and statistics.test_proportions(early.passed, early.trials, late.passed, late.trials) < FALL_LEVEL then
        lost, largest = json.pick({ after = early.step, by = late.step }, { "after", "by" }), early.rate - late.rate
      end
    end
  end
  return lost
end

--- The `branch` of a report's JSON, or nil for a run that is none.
---@param run trialbox.Run
---@return table?
function branch.summarize(run)
  local recorded = run.recorded "branch"
  if not recorded then return nil end
  local curve, at_step, divergences = json.list {}, {}, json.list {}
  local changed_times
  for i, point in ipairs(recorded.points) do
    curve[i] = { step = point.step, text = point.text, trials = 0, passed = 0, diverged = 0, errors = 0 }
    at_step[point.step] = curve[i]
  end
  for row in run.rows() do
    local point, status, diverged = at_step[row.branched_at] or {}, row.status, row.diverged
    local function add(key) point[key] = (point[key] or 0) + 1 end
    if diverged and not divergences[DIVERGENCES_SHOWN] then
      divergences[#divergences + 1] = json.pick({ id = row.id, step = diverged.step, reason = diverged.reason },
        { "id", "step", "reason" })
    end
    if status == "error" then add(diverged and "diverged" or "errors") end
    if status == "passed" or status == "failed" then add "trials" end
    if status == "passed" then add "passed" end
    if type(row.changed_times) == "table" and status ~= "error" then
      changed_times = changed_times or json.pick(
        { trials = 0, id = row.id, line = json.string(row.changed_times[1], "") }, { "trials", "id", "line" })
      changed_times.trials = changed_times.trials + 1
    end
  end
  for i, point in ipairs(curve) do
    if point.trials > 0 then
      point.rate, point.low, point.high = point.passed / point.trials, statistics.interval(point.passed, point.trials)
    end
    curve[i] = json.pick(point, POINT_KEYS)
  end
  return json.pick({ path = recorded.path, trial = recorded.trial, status = recorded.status, model = recorded.model,
    say = recorded.say, curve = curve, lost = find_loss(curve), divergences = divergences,
    changed_times = changed_times }, KEYS)
end

--- The same, with the original's steps as `transcript`.
---@param run trialbox.Run
---@return table?
function branch.describe(run)
  local summary = branch.summarize(run)
  if not summary then return nil end
  summary.transcript = json.list {}
  for line in (run.source "origin/steps.jsonl" or ""):gmatch "[^\n]+" do
    summary.transcript[#summary.transcript + 1] = native.decode(line)
  end
  return json.pick(summary, { "transcript", table.unpack(KEYS) })
end

--- Says that these are no fresh trials.
---@param summary table from `summarize`
---@return string
function branch.name_origin(summary)
  local curve = summary.curve
  local place = curve[2] and ("one of %d steps"):format(#curve) or "step " .. curve[1].step
  return ("These are not fresh trials, but branches of trial %s (%s) of %s: each replays it up to %s%s%s."):format(
    summary.trial, summary.status, summary.path, place,
    summary.model and ", and goes on with the model " .. summary.model or "",
    summary.say and (', where it is told "%s"'):format((native.line(summary.say, 200))) or "")
end

---@param summary table from `summarize`
---@return string finding
---@return string evidence
local function find(summary)
  local point, lost, unknown = summary.curve[1], summary.lost, {}
  local finding = "The chance of passing does not clearly fall at any step."
  for _, each in ipairs(summary.curve) do unknown[#unknown + 1] = each.trials == 0 and each.step or nil end
  if #unknown == #summary.curve then
    return "No branch is counted, so the chance of passing is not known.", branch.name_origin(summary)
  elseif lost then
    finding = ("The chance of passing falls most between step %d and step %d."):format(lost.after, lost.by)
  elseif not summary.curve[2] then
    finding = ("From step %d, the chance of passing is %s (95%% interval %s)."):format(point.step, percent(point.rate),
      numbers.interval(percent, { point.low, point.high }))
  end
  if unknown[1] then
    finding = (lost and finding or "The chance of passing does not clearly fall where it is known.") ..
      (" No branch counts from step%s %s."):format(unknown[2] and "s" or "", table.concat(unknown, ", "))
  end
  return finding, branch.name_origin(summary)
end

--- It takes the place of the pass rates, which would pool the steps.
---@param summary table from `summarize`
---@param name? string of the run, in a comparison
---@return trialbox.Section
function branch.section(summary, name)
  local rows, diverged = {}, 0
  for i, point in ipairs(summary.curve) do
    local filled = math.floor((point.rate or 0) * BAR_WIDTH + 0.5)
    rows[i] = setmetatable({ interval = point.rate and { point.low, point.high },
      bar = point.rate and ("#"):rep(filled) .. ("."):rep(BAR_WIDTH - filled) }, { __index = point })
    diverged = diverged + point.diverged
  end
  local title = ("Chance of passing%s, by the step branched at"):format(name and " in " .. name or "")
  local new = section.new("branch", title, COLUMNS, rows)
  if diverged > 0 then
    new.lines[1] = ("%s diverged before the step, and %s not counted."):format(numbers.counted(diverged, "replay"),
      diverged == 1 and "is" or "are")
  end
  for _, each in ipairs(summary.divergences) do
    new.lines[#new.lines + 1] = ("%s diverged at step %d: %s"):format(each.id, each.step, each.reason)
  end
  local changed = summary.changed_times
  if changed then
    new.lines[#new.lines + 1] = ("%s had other dates or times than the original, which is no divergence. %s had %s.")
      :format(numbers.counted(changed.trials, "counted trial"), changed.id, changed.line)
  end
  return new
end

--- Takes out the figures of a run's arms that pool its steps. They say only which steps were sampled.
---@type fun(summary: trialbox.Summary, place: integer)
local function drop_pooled(summary, place)
  local function clear(estimate)
    estimate.pass_rate, estimate.mean, estimate.interval, estimate.stderr = nil, nil, nil, nil
  end
  for _, arm in ipairs(summary.arms) do
    if arm.run == place - 1 then
      for _, estimate in ipairs { arm, arm.with_errors, arm.without_suspects, arm.score } do clear(estimate) end
      for _, estimate in pairs(arm.scores) do clear(estimate) end
      arm.pass_at_k, arm.pass_all_k, arm.tasks_at_k = json.list {}, json.list {}, json.list {}
    end
  end
  summary.comparisons, summary.effects, summary.findings, summary.best = json.list {}, json.list {}, json.list {}, nil
  summary.finding, summary.evidence = "A branch from several steps has no one pass rate, so none is compared.", nil
end

--- A branch's own finding takes the place of a pass rate. A comparison of two runs gets a note for each branch.
---@type fun(summary: trialbox.Summary, runs: trialbox.Run[])
function branch.add_to_summary(summary, runs)
  for place, run in ipairs(runs) do
    local own = branch.summarize(run)
    if own and own.curve[2] then drop_pooled(summary, place) end
    if own and runs[2] then
      table.insert(summary.warnings, ("%s: %s"):format(run.folder, branch.name_origin(own)))
      summary.branches = summary.branches or json.list { json.null, json.null }
      summary.branches[place] = own
    elseif own then
      summary.branch, summary.finding, summary.evidence = own, find(own)
    end
  end
end

--- What a branch prints as it ends.
---@param run trialbox.Run
function branch.print_brief(run)
  local summary = branch.summarize(run) --[[@as table]]
  local part = branch.section(summary)
  part.title = nil
  for _, line in ipairs { find(summary) } do table.insert(part.lines, line) end
  section.print(part)
end

return branch
