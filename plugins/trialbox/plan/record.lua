-- A plan as a run records it (docs/run-folder.md), and how it differs from what a run has recorded.
local drift = require "trialbox.plan.drift"
local engine = require "trialbox.engine"
local keys = require "trialbox.plan.keys"
local kinds = require "trialbox.plan.kinds"
local programs = require "trialbox.plan.programs"
local trial = require "trialbox.plan.trial"

--- How many trials the engine digests at once, on all CPUs.
local BATCH_SIZE = 2048

local record = {}

local function uses_meta(value)
  if type(value) == "function" then return require("trialbox.plan.digest").uses_meta(value) end
  for _, member in next, type(value) == "table" and value or {} do
    if uses_meta(member) then return true end
  end
  return false
end

--- Whether a key decides only how the recorded work of the task `t` under an arm is graded, so that
--- `regrade` may change it. The solution may be that work, and a Lua agent or a hook may have read `meta`.
--- `collect` and `inputs` say what is recorded.
local function is_for_grading(plan, t, arm, name)
  if name:find("^verify%.collect") or name:find("^verify%.inputs") then return false end
  local top = name:match("^[^.]*")
  if top ~= "meta" then return top == "verify" or top == "solution" and not arm.agent.solves end
  local spec = trial.describe(plan, t, arm)
  return not uses_meta { spec.agent, spec.hooks, spec.sandboxes, spec.simulated_user,
    spec.agent.solves and spec.solution }
end

--- Whether a regrade gives a change of this key to all trials of the task `t` under the arm `a`.
local function is_applied(plan, t, a, name)
  return is_for_grading(plan, t, plan.arms[a], name) and not (plan.kept_grades or kinds.EMPTY)[("%d %d"):format(t, a)]
end

--- The keys of a task's trials. After a regrade these are the earlier keys, but for those of the verifier
--- that did run again.
local function keys_by_arm(plan, t)
  local by_arm = keys.by_arm(plan, t, plan.arms)
  for a, arm in ipairs(plan.regraded and plan.arms or kinds.EMPTY) do
    local now, earlier = keys.of(plan, t, arm), plan.regraded[t][a]
    for _, name in ipairs(earlier and keys.changed(earlier, now) or {}) do
      if not is_applied(plan, t, a, name) then now[name] = earlier[name] end
    end
    by_arm[a] = keys.parse(now)
  end
  return by_arm
end

--- The pins that stand for the whole plan: each declared provider, which any plugin may ask, and once all
--- tasks are pinned, `plan` and `start`.
---@param plan trialbox.Plan
---@return table<string, string>
function record.digests(plan)
  local trials, workspaces, pins, is_whole = {}, {}, {}, true
  local batch, batch_tasks = {}, {}
  plan.unsaved_keys = plan.is_new and {} or nil
  for t in ipairs(plan.tasks) do
    if trial.is_pinned(plan, t) then
      table.move(keys_by_arm(plan, t), 1, #plan.arms, #batch + 1, batch)
      batch_tasks[#batch_tasks + 1] = t
      for _, arm in ipairs(plan.arms) do
        workspaces[#workspaces + 1] = plan.pinned[plan.start_of[arm.given][t].number].workspace or ""
      end
    else
      -- A function's digest is kept from the first time, so other trials can't change it by running.
      keys.by_arm(plan, t, plan.arms, true)
      is_whole = false
    end
    if #batch >= BATCH_SIZE or t == #plan.tasks then
      local digests, recorded = keys.digest(batch, #plan.arms)
      for i, place in ipairs(plan.unsaved_keys and batch_tasks or kinds.EMPTY) do
        plan.unsaved_keys[place] = recorded[i]
      end
      trials[#trials + 1], batch, batch_tasks = digests, {}, {}
    end
  end
  for name, provider in next, plan.experiment.providers or {} do
    pins["provider:" .. name] = keys.digest_value(provider)
  end
  if not is_whole then return pins end
  pins.plan, pins.start = engine.digest(table.concat(trials)), engine.digest(table.concat(workspaces, "\0") .. "\0")
  pins.branch = plan.branch and require("trialbox.plan.branch").digest(plan)
  return pins
end

--- The `tasks` of run.json.
---@param plan trialbox.Plan
---@return table[]
function record.tasks(plan)
  local entries = {}
  for t, task in ipairs(plan.tasks) do
    local repo = (task.repos or kinds.EMPTY)[1] or (plan.experiment.repos or kinds.EMPTY)[1]
    local url = repo and engine.public_url(repo.url) or engine.null
    entries[t] = { id = task.id, tags = task.tags or kinds.EMPTY, repo = url }
  end
  return entries
end

--- One task's keys under each arm, as the JSON that a run records.
---@type fun(by_arm: trialbox.Sums[]): string
local function encode_keys(by_arm)
  local _, recorded = keys.digest(by_arm, #by_arm)
  return recorded[1]
end

--- The line of tasks.jsonl for a task, which counts from 0; or false until it is pinned. Its `keys` are JSON already.
--- A task whose build has failed keeps a line while that is tried again, so that it is still held to its keys.
---@param plan trialbox.Plan
---@param number integer
---@return table|false
function record.task(plan, number)
  local t = number + 1
  local task, pins = plan.tasks[t], {}
  if not trial.is_pinned(plan, t) then
    return (plan.was_unbuilt or kinds.EMPTY)[t] ~= nil and { id = task.id, meta = task.meta or {}, pins = pins,
      keys = encode_keys(keys.by_arm(plan, t, plan.arms, true)) }
  end
  for _, starts in next, plan.start_of do
    for name, value in next, plan.pinned[starts[t].number].pins do pins[name] = value end
    for _, turn in ipairs(starts[t].turns or kinds.EMPTY) do
      for name, value in next, plan.pinned[turn.start + 1].pins do pins[name] = value end
    end
  end
  local recorded = plan.unsaved_keys and plan.unsaved_keys[t] or encode_keys(keys_by_arm(plan, t))
  if plan.unsaved_keys then plan.unsaved_keys[t] = nil end
  return { id = task.id, meta = task.meta or {}, pins = pins, keys = recorded }
end

--- Compares a task with its line of tasks.jsonl. Returns its place from 0, and for each recorded arm the
--- keys that have changed. For a `regrade`, the keys that it applies are not among them, and the
--- earlier keys are kept for `keys_by_arm`. Layers that could not be made then may be any now.
--- It `waits` if the others are not pinned yet.
---@param plan trialbox.Plan
---@param given { id: string, keys: any, regrade?: boolean }
---@return { task: integer, arms?: string[][], waits?: true }
function record.compare(plan, given)
  if not plan.places then
    plan.places = {}
    for t, task in ipairs(plan.tasks) do plan.places[task.id] = t end
  end
  if plan.origin_arm and not plan.places[given.id] then return { task = 0, arms = kinds.EMPTY } end
  local t = plan.places[given.id] or error(('run.json does not list the task "%s"'):format(given.id), 0)
  local earlier, arms = keys.expand(given.keys), {}
  if plan.origin_arm then earlier = { earlier[plan.origin_arm] } end
  if given.regrade then
    plan.regraded = plan.regraded or {}
    plan.regraded[t] = earlier
  end
  for a = 1, math.min(#earlier, #plan.arms) do
    if not (earlier[a].unbuilt or trial.is_pinned(plan, t)) then return { task = t - 1, waits = true } end
    arms[a] = {}
    for _, name in ipairs(keys.changed(earlier[a], keys.of(plan, t, plan.arms[a], earlier[a].unbuilt ~= nil))) do
      if not (given.regrade and is_applied(plan, t, a, name)) then table.insert(arms[a], name) end
    end
    -- `start` stands for all layers together, so it says nothing beside the key that changed them.
    for i = #arms[a], 1, -1 do
      if arms[a][i] == "start" and #arms[a] > 1 then table.remove(arms[a], i) end
    end
  end
  plan.was_unbuilt = plan.was_unbuilt or {}
  plan.was_unbuilt[t] = not trial.is_pinned(plan, t) or nil
  return { task = t - 1, arms = arms }
end

-- These come with this module, so that a run's pins do not depend on whether it has had drift to describe, or agents
-- to start.
record.describe_pins, record.describe_keys = drift.describe_pins, drift.describe_keys
record.agent_programs, record.agent_programs_like = programs.agent_programs, programs.agent_programs_like

--- For a task and an arm that count from 0. A verifier that needs the agent's own sandbox or a live service
--- can't be run again.
---@param plan trialbox.Plan
---@param given { task: integer, arm: integer }
---@return boolean
function record.can_regrade(plan, given)
  local start = plan.start_of[plan.arms[given.arm + 1].given][given.task + 1]
  local services = (start.sandbox.network or {}).services
  return start.verify ~= nil and start.verify.sandbox ~= "same" and not next(services or {})
end

--- Notes that a regrade leaves a trial of this task and arm, which count from 0, with the grade that it has.
---@param plan trialbox.Plan
---@param given { task: integer, arm: integer }
---@return boolean
function record.keep_grade(plan, given)
  plan.kept_grades = plan.kept_grades or {}
  plan.kept_grades[("%d %d"):format(given.task + 1, given.arm + 1)] = true
  return true
end

--- What a proof of the task, which counts from 0, is for. It `lasts` unless the verifier reads what no pin covers.
---@param plan trialbox.Plan
---@param task integer
---@return { digest: string, lasts: boolean, graded: boolean, solved: boolean }
function record.proof(plan, task)
  local arm = trial.find_arm(plan, { arm = 0, is_proof = true })
  local start = plan.start_of[arm.given][task + 1]
  local graded, lasts = start.verify ~= nil and trial.is_built(plan, start), not start.unpinned
  for _, turn in ipairs(start.turns or {}) do lasts = lasts and not plan.starts[turn.start + 1].unpinned end
  return { digest = keys.digest(keys.by_arm(plan, task + 1, { arm }), 1), lasts = lasts,
    graded = graded, solved = graded and (start.is_solved or not start.turns and start.solution ~= nil) }
end

return record
