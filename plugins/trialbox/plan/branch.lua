-- The plan of a branch (docs/branch.md): one task and one arm, whose trials replay an earlier trial up to a step.
local engine = require "trialbox.engine"
local native = require "trialbox.native"
local models = require "trialbox.plan.models"
local prices = require "trialbox.plan.prices"
local providers = require "trialbox.plan.providers"

local POINTS, TRIALS_FOR_A_CURVE = 8, 5
local TEXT_COLUMNS = 100
local MICROSECONDS = 1000000
--- A file's time may lag behind the clock by so many seconds.
local CLOCK_LAG = 0.02
local UNMATCHED = "the trial's record does not say which reply made which step"

--- What `trialbox branch` was given. It also has the text of the original's files, by their names.
---@class trialbox.BranchRequest
---@field path string
---@field row table the original's
---@field arm integer the place of its arm in its run, from 1
---@field earlier? trialbox.Branch if the original is a branch too
---@field at string
---@field model? string
---@field say? string
---@field trials? integer
---@field points? integer
---@field [string] any

--- A reply from which trials go on live.
---@class trialbox.BranchPoint
---@field step integer the first that it made
---@field text string the start of what it did
---@field call integer its number in calls.jsonl
---@field seconds number of its time limit that the agent had spent when it asked
---@field clock integer when it began, in microseconds since 1970
---@field before table<string, number> the `calls`, `cost` and tokens of the original's earlier calls
---@field after table<string, number> the same of this call and the later ones

--- The `branch` of run.json.
---@class trialbox.Branch
---@field path string
---@field trial string
---@field status string the original's
---@field arm { agent: string, model?: string, treatment: string } as the experiment has it
---@field repeat integer
---@field clock integer when the original began
---@field call_seconds number[] for each of its calls, the `seconds` of a point
---@field points trialbox.BranchPoint[]
---@field steps integer[] of those
---@field model? string
---@field say? string

local branch = {}

---@type fun(format: string, ...: any)
local function refuse(format, ...) error(format:format(...), 0) end

---@type fun(value: any): any
local function unless_null(value)
  if value ~= engine.null then return value end
end

---@type fun(request: trialbox.BranchRequest, name: string): table[]
local function read_lines(request, name)
  local items = {}
  for line in request[name]:gmatch "([^\n]+)\n" do
    local ok, item = pcall(native.decode, line)
    if not ok or type(item) ~= "table" then refuse("line %d of the trial's %s is damaged", #items + 1, name) end
    items[#items + 1] = item
  end
  return items
end

--- The seconds since 1970 of a row's time, in years that begin with March.
---@type fun(text: string): number
local function parse_time(text)
  local year, month, day, hour, minute, second = text:match "^(%d+)-(%d+)-(%d+)T(%d+):(%d+):([%d.]+)Z$"
  year, month = year - (month + 0 < 3 and 1 or 0), (month + 9) % 12
  local days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469
  return ((days * 24 + hour) * 60 + minute) * 60 + second
end

---@type fun(step?: table): boolean
local function is_by_model(step)
  return step ~= nil and step.kind ~= "tool_result" and step.kind ~= "prompt"
end

--- Whether the model wrote a whole reply to it.
---@type fun(call: table): boolean
local function was_answered(call)
  local is_whole = not unless_null(call.error) and call.tokens.output > 0
  return not call.control and (is_whole or unless_null(call.ending) ~= nil)
end

--- The model's steps between two results or prompts, from `first` to `last`. `act` is the first that is no reasoning.
---@alias trialbox.StepGroup { first: integer, act?: integer, last: integer }

---@type fun(steps: table[]): trialbox.StepGroup[]
local function list_groups(steps)
  local groups = {}
  for i, step in ipairs(steps) do
    if is_by_model(step) then
      if not is_by_model(steps[i - 1]) then groups[#groups + 1] = { first = i, last = i } end
      local group = groups[#groups]
      group.last, group.act = i, group.act or step.kind ~= "reasoning" and i or nil
    end
  end
  return groups
end

--- For a trial that has no replies.jsonl: each answered call has made one group of steps.
---@type fun(steps: table[], answered: table[], began: number): table[]
local function infer_replies(steps, answered, began)
  local replies, groups = {}, list_groups(steps)
  if #groups ~= #answered then refuse(UNMATCHED) end
  for place, call in ipairs(answered) do
    local i = groups[place].first
    local seconds = math.max(steps[i].time - call.seconds, 0)
    replies[place] = { call = call.call, step = i, seconds = seconds,
      clock = math.floor((began + math.min(seconds, i > 1 and steps[i - 1].time or 0) - CLOCK_LAG) * MICROSECONDS) }
  end
  return replies
end

--- An agent that reports its own steps may do so after a later reply has come. If there are as many groups as
--- replies, they go together. Otherwise a reply with no group, and then one with several, shows that steps were late:
--- those in between get `false`.
---@type fun(makers: table<integer, table|false>, steps: table[], answered: table[], of_call: table<integer, table>)
local function correct_for_late_steps(makers, steps, answered, of_call)
  local groups, counts = {}, {}
  for _, group in ipairs(list_groups(steps)) do
    local reply = makers[group.act or group.first]
    if reply then groups[#groups + 1], counts[reply.call] = group, (counts[reply.call] or 0) + 1 end
  end
  local is_in_order = #groups == #answered
  for place, call in ipairs(answered) do
    is_in_order = is_in_order and of_call[call.call] and of_call[call.call].step <= groups[place].last
  end
  for place, group in ipairs(is_in_order and groups or {}) do
    local reply = of_call[answered[place].call]
    -- Reasoning may be the gateway's, which is never late, or the agent's.
    for i = group.first, group.last do
      makers[i] = (steps[i].kind ~= "reasoning" or makers[i] == reply) and reply.step <= i and reply
    end
  end
  local first_passed_over, doubted = {}, 0
  for _, call in ipairs(is_in_order and {} or answered) do
    local reply, from = of_call[call.call], first_passed_over[call.model]
    if reply and not counts[call.call] then first_passed_over[call.model] = from or reply.step end
    if from and (counts[call.call] or 0) > 1 then
      doubted = math.max(doubted, from - 1)
      while makers[doubted + 1] and makers[doubted + 1].call <= call.call do
        makers[doubted + 1], doubted = false, doubted + 1
      end
    end
  end
end

--- For each step, the first line of the reply that made it, or `false` if the record leaves that open. That is
--- usually the last reply before it. A tool's result goes with its call.
---@type fun(steps: table[], replies: table[], answered: table[]): table<integer, table|false>
local function find_makers(steps, replies, answered)
  local makers, of_call, is_parallel, present, next_line = {}, {}, false, nil, 1
  for i = 1, #steps + 1 do
    while replies[next_line] and replies[next_line].step <= i do
      local line = replies[next_line]
      -- A reply has several lines only where the gateway has made steps of parallel ones.
      is_parallel, of_call[line.call] = is_parallel or of_call[line.call] ~= nil, of_call[line.call] or line
      present, next_line = of_call[line.call], next_line + 1
    end
    makers[i] = steps[i] and present
  end
  if not is_parallel then correct_for_late_steps(makers, steps, answered, of_call) end
  local call_steps, last_call = {}, nil
  for i, step in ipairs(steps) do
    if step.kind == "tool_call" then call_steps[step.call_id or ""], last_call = i, i end
    if step.kind == "tool_result" then makers[i] = makers[call_steps[step.call_id] or last_call or i] end
    if step.kind == "prompt" then makers[i] = nil end
  end
  return makers
end

---@type fun(calls: table[], keeps: fun(number: integer): boolean): table<string, number>
local function sum_calls(calls, keeps)
  local sum = { calls = 0, cost = 0, input = 0, cached = 0, output = 0 }
  for _, call in ipairs(calls) do
    if keeps(call.call) and not call.control and call.model ~= "" then
      sum.calls, sum.cost = sum.calls + 1, sum.cost and unless_null(call.cost) and sum.cost + call.cost
      for _, kind in ipairs { "input", "cached", "output" } do sum[kind] = sum[kind] + (call.tokens[kind] or 0) end
    end
  end
  return sum
end

--- A point for each reply that made a step and is in the record, in order, and the point of each step.
---@type fun(steps: table[], makers: table, calls: table[]): trialbox.BranchPoint[], table<integer, table>
local function list_points(steps, makers, calls)
  local recorded, points, of_reply, of_step = {}, {}, {}, {}
  for _, call in ipairs(calls) do recorded[call.call] = true end
  for i, step in ipairs(steps) do
    local reply = makers[i]
    if reply and recorded[reply.call] then
      if not of_reply[reply] then
        of_reply[reply] = { step = i, call = reply.call, seconds = reply.seconds, clock = reply.clock }
        points[#points + 1] = of_reply[reply]
      end
      local point = of_reply[reply]
      if not point.text or step.kind == "tool_call" and steps[i - 1].kind ~= "tool_call" then
        point.text = engine.escape(step.text, TEXT_COLUMNS)
      end
      of_step[i] = point
    end
  end
  return points, of_step
end

--- At most `count` of them, evenly spread from the first to the last.
---@type fun(points: table[], count: integer): table[]
local function sample(points, count)
  if #points <= count then return points end
  local chosen = {}
  for i = 1, count do chosen[i] = points[1 + (i - 1) * (#points - 1) // math.max(count - 1, 1)] end
  return chosen
end

--- The number of the first call whose reply was not kept as it was. No replay gets past that.
---@type fun(calls: table[]): number
local function find_last_call(calls)
  local first = math.huge
  for _, call in ipairs(calls) do
    if was_answered(call) and (call.masked or not unless_null(call.reply)) then first = math.min(first, call.call) end
  end
  return first
end

---@type fun(request: trialbox.BranchRequest, steps: table[], makers: table, calls: table[]): trialbox.BranchPoint[]
local function choose_points(request, steps, makers, calls)
  local points, of_step = list_points(steps, makers, calls)
  if not points[1] then
    refuse('no step of %s is known to come from a reply; run its agent with steps = "gateway"', request.row.id)
  end
  if request.at == "all" then
    local reachable, last = {}, find_last_call(calls)
    for _, point in ipairs(points) do reachable[#reachable + 1] = point.call <= last and point or nil end
    return sample(reachable[1] and reachable or points, request.points or POINTS)
  end
  if request.points then refuse "--points goes with --at all" end
  local step = request.at:find "^%d+$" and math.tointeger(tonumber(request.at))
  if not steps[step] then
    refuse('--at: "%s" is neither all nor a step of %s, which has %d', request.at, request.row.id, #steps)
  end
  if makers[step] == false then refuse('%s around step %d; run its agent with steps = "gateway"', UNMATCHED, step) end
  return { of_step[step] or refuse("step %d was not made by a recorded reply of the model's", step) }
end

---@type fun(request: trialbox.BranchRequest): trialbox.Branch
local function describe_origin(request)
  local row, earlier = request.row, request.earlier or {}
  local steps, calls = read_lines(request, "steps.jsonl"), read_lines(request, "calls.jsonl")
  if not calls[1] then refuse("%s made no call through the gateway, so it has no reply to branch at", row.id) end
  local began = parse_time(row.started)
  local answered = {}
  for _, call in ipairs(calls) do answered[#answered + 1] = was_answered(call) and call or nil end
  local replies = request["replies.jsonl"] ~= "" and read_lines(request, "replies.jsonl")
    or infer_replies(steps, answered, began)
  local made = { path = request.path, trial = row.id, status = row.status, say = request.say,
    arm = earlier.arm or { agent = row.agent, model = unless_null(row.model), treatment = row.treatment },
    ["repeat"] = earlier["repeat"] or row.trial, model = request.model or earlier.model,
    clock = math.floor((began - CLOCK_LAG) * MICROSECONDS), call_seconds = {}, steps = {},
    points = choose_points(request, steps, find_makers(steps, replies, answered), calls) }
  for _, reply in ipairs(replies) do
    for number = #made.call_seconds + 1, reply.call do made.call_seconds[number] = reply.seconds end
  end
  local last = find_last_call(calls)
  for i, point in ipairs(made.points) do
    if point.call > last then
      refuse("the reply to call %d was not recorded whole, as it held a secret or was too large, so no replay comes "
        .. "to step %d", last, point.step)
    end
    made.steps[i] = point.step
    point.before = sum_calls(calls, function(number) return number < point.call end)
    point.after = sum_calls(calls, function(number) return number >= point.call end)
  end
  return made
end

--- Sets the plan's `branch`, and returns what the plan is to have in place of `recorded` and `filter`.
---@param plan trialbox.Plan
---@param recorded table its `branch` has only a `request`, if the run is the original's
---@param filter? table
---@return table
function branch.open(plan, recorded, filter)
  local request = recorded.branch.request --[[@as trialbox.BranchRequest?]]
  plan.branch = request and describe_origin(request) or recorded.branch
  for name in next, filter or {} do
    if name ~= "trials" then refuse("a branch has one task and one arm, so it takes no --%s", name) end
  end
  local narrow = { tasks = recorded.tasks, arms = { plan.branch.arm }, list_prices = recorded.list_prices,
    repeats = math.max(recorded.repeats, filter and filter.trials or 0) }
  if not request then return narrow end
  narrow.repeats = #plan.branch.points * (request.trials or request.at == "all" and TRIALS_FOR_A_CURVE or 1)
  plan.origin_arm = request.arm
  return narrow
end

--- The agent goes on speaking its own model's API, to its own provider.
---@param plan trialbox.Plan
function branch.check_model(plan)
  local model, agent = plan.branch.model, plan.arms[1].agent
  if not model or model == agent.model then return end
  local provider, maker = agent.provider, providers.maker_of(model)
  if not model:find "^%w[%w._:/@+-]*$" or model:find "%.%." then
    refuse('--model: "%s" is no name of a model', model)
  end
  if provider.url:find "/deployments/" then
    refuse('--model: the URL of the provider "%s" names a deployment, which decides the model', provider.name)
  end
  local own_maker = providers.maker_of(agent.model)
  local serves_one = provider.api == "vertex" or (providers.KNOWN[provider.name] or {}).models
  if serves_one and maker and own_maker and maker ~= own_maker then
    refuse('--model: the agent speaks to "%s" in an API that "%s" does not take; a branch keeps its provider and API',
      agent.model, model)
  end
  models.configure(plan, { provider = provider.name, models = { model },
    needs_price = plan.budget.trial.cost or (plan.budget.run or {}).cost })
end

--- What the trials' digest lacks. The original's files have pins of their own.
---@param plan trialbox.Plan
---@return string
function branch.digest(plan)
  local made = assert(plan.branch)
  return engine.digest(("%s\0%s\0%s\0%s"):format(table.concat(made.steps, " "), made["repeat"], made.model, made.say))
end

--- What the rest of the original would cost with the branch's model, in dollars; or nil if that is not known.
---@type fun(plan: trialbox.Plan, rest: table<string, number>): number?
local function estimate_cost(plan, rest)
  if not plan.branch.model then return rest.cost end
  local price = prices.find(plan, plan.arms[1].agent.provider, plan.branch.model)
  return price and ((rest.input - rest.cached) * price.input + rest.cached * (price.cached or price.input)
    + rest.output * price.output) / 1e6
end

--- Says what the branch will run, and what that may take.
---@param plan trialbox.Plan
---@param run_budget? table
---@return string
function branch.describe_branch(plan, run_budget)
  local made, budget = assert(plan.branch), plan.budget.trial
  local each, likely, most = plan.repeats // #made.points, { calls = 0, cost = 0 }, { calls = 0, cost = 0 }
  for _, point in ipairs(made.points) do
    local cost = estimate_cost(plan, point.after)
    likely.calls = likely.calls + each * point.after.calls
    likely.cost = cost and likely.cost and likely.cost + each * cost
    for _, key in ipairs { "calls", "cost" } do
      most[key] = budget[key] and most[key] + each * math.max(budget[key] - (point.before[key] or 0), 0)
    end
  end
  for key, amount in next, type(run_budget) == "table" and run_budget or {} do
    most[key] = math.min(most[key] or amount, amount)
  end
  local function word(amounts)
    return ("%.0f calls"):format(amounts.calls) .. (amounts.cost and (" and $%.2f"):format(amounts.cost) or "")
  end
  return ("branching %s at step%s %s, with %d trial%s%s\n"):format(made.trial, made.steps[2] and "s" or "",
    table.concat(made.steps, ", "), each, each > 1 and "s" or "", made.steps[2] and " from each" or "")
    .. ("this may take about %s, if they go on as long as the original did"):format(word(likely))
    .. (most.calls and ("; the budgets stop them at %s"):format(word(most)) or "")
end

return branch
