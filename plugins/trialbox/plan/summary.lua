-- What the engine needs to know of a plan as a whole, so that it need not look at every trial.
local containers = require "trialbox.plan.containers"
local engine = require "trialbox.engine"
local providers = require "trialbox.plan.providers"
local schema = require "trialbox.schema"
local trial = require "trialbox.plan.trial"
local values = require "trialbox.plan.values"

local NONE = {}
local MINUTE = 60 * 1000
local RESOURCES = { "memory", "cpus", "pids", "disk", "time" }
local SUMMED = { "memory", "cpus", "disk" }

local function is_empty(map)
  return not map or next(map) == nil
end

local function first_key(map)
  local first
  for key in next, map or NONE do first = first and first < key and first or key end
  return first
end

local function has_files(sandbox)
  for _, layer in ipairs(sandbox.layers) do
    if not layer.setup then return true end
  end
  return sandbox.base or not is_empty(sandbox.shared)
end

--- Each word is `true`, or the reason why not. A reason never holds the word that it denies, so a search
--- for the word can be trusted.
local function make_label(starts)
  local bare, shared, unpinned
  for _, start in ipairs(starts) do
    local sandbox, verify = start.sandbox, start.verify or NONE
    local network = sandbox.network or NONE
    local service, reaches, folder = first_key(network.services), false, nil
    for _, one in ipairs(containers.of_start(start)) do
      reaches, folder = reaches or not is_empty((one.network or NONE).allow), folder or (one.shared or NONE)[1]
    end
    bare = bare or not has_files(sandbox) and ("task %s has no repo or fixtures"):format(start.task)
    shared = shared
      or service and "trials share the live service " .. service
      or reaches and "trials can meet at the hosts that they may reach"
      or verify.network and verify.network.allow[1] and "verifiers can meet at the hosts that they may reach"
    unpinned = unpinned
      or start.unpinned and ("what the verifier of task %s gets from %s can change"):format(start.task, start.unpinned)
      or verify.network and verify.network.allow[1] and "what verifiers reach over the network can change"
      or (service or reaches) and "what trials reach over the network can change"
      or folder and ("the shared folder %s can change"):format(folder)
  end
  return { ["production-like"] = bare or true, isolated = shared or true, reproducible = unpinned or true }
end

--- For each limit, the values that trials have, as the text of its pin.
local function pin_limits(starts)
  local pins = {}
  for i = 1, #RESOURCES + 1 do
    local resource, amounts, seen = RESOURCES[i], {}, {}
    for _, start in ipairs(starts) do
      local amount = resource and start.sandbox.limits[resource] or start.verify and start.verify.time
      if amount and not seen[amount] then amounts[#amounts + 1], seen[amount] = amount, true end
    end
    table.sort(amounts)
    for n, amount in ipairs(amounts) do amounts[n] = engine.format_amount(resource or "time", amount) end
    pins["limit:" .. (resource or "verifier's time")] = amounts[1] and table.concat(amounts, ", ")
  end
  return pins
end

--- The most that any one trial takes. `time` is the agent's, the verifier's, and that of starting containers.
local function find_largest(starts)
  local largest = { memory = 0, cpus = 0, disk = 0, time = 0 }
  for _, start in ipairs(starts) do
    local verify, starting = start.verify or NONE, 0
    for _, sandbox in ipairs { start.sandbox, verify.environment } do
      local sum = containers.sum_limits(sandbox)
      for _, name in ipairs(SUMMED) do largest[name] = math.max(largest[name], sum[name]) end
      for _, container in ipairs(sandbox.containers or NONE) do starting = starting + (container.time or MINUTE) end
    end
    local time = starting + start.sandbox.limits.time + (verify.time or 0)
    for _, command in ipairs(verify.collect or NONE) do time = time + command.time end
    largest.time = math.max(largest.time, start.whole_time or time)
  end
  return largest
end

local function add_once(list, seen, key, item)
  if not seen[key] then list[#list + 1], seen[key] = item, true end
end

--- Adds the images, secrets and models that trials use, and whether any has a solution or a live service.
local function add_uses(summary, plan, starts)
  local seen = {}
  local function use(provider, models, role)
    return { provider = provider.name, key_env = provider.key_env, key_file = provider.key_file,
      key_folder_env = (providers.KNOWN[provider.name] or NONE).key_folder_env,
      cloud_variables = providers.CLOUD_VARIABLES[provider.credentials], models = models, role = role }
  end
  for _, arm in ipairs(plan.arms) do
    local agent = arm.agent
    local models = agent.calls and values.join(agent.calls.models, { plan.branch and plan.branch.model })
    if models then table.insert(summary.models, use(agent.provider, models, "agent")) end
    local most = models and agent.provider.concurrency
    if most then summary.concurrency = math.min(summary.concurrency or most, most) end
  end
  for _, task in ipairs(plan.tasks) do
    local user = task.simulated_user
    if user and user.model then
      add_once(summary.models, seen, "user\0" .. user.provider .. "\0" .. user.model,
        use(user.calls.provider, { user.model }, "user"))
    end
  end
  local function add_secrets(secrets)
    for name, secret in next, secrets or NONE do
      if secret then add_once(summary.secrets, seen, secret, { name = name, env = secret.env, file = secret.file }) end
    end
  end
  for _, start in ipairs(starts) do
    local sandbox, verify = start.sandbox, start.verify or NONE
    for _, one in ipairs(containers.of_start(start)) do
      if one.base then add_once(summary.images, seen, one.base, one.base) end
      add_secrets(one.secrets)
    end
    add_secrets(verify.secrets)
    local judge = verify.judge
    if judge then
      add_once(summary.models, seen, judge.provider.name .. "\0" .. judge.model,
        use(judge.provider, { judge.model }, "judge"))
    end
    summary.has_solutions = summary.has_solutions or start.solution ~= nil
    summary.has_live_services = summary.has_live_services or not is_empty((sandbox.network or NONE).services)
  end
  table.sort(summary.secrets, function(a, b) return a.name < b.name end)
end

--- Adds the highest memory limit that a build or a setup asks for.
local function add_builds(summary, starts)
  local memory = 0
  for _, start in ipairs(starts) do
    for _, sandbox in ipairs(containers.of_start(start)) do
      memory = math.max(memory, ((sandbox.base or NONE).limits or NONE).memory or 0)
      for _, layer in ipairs(sandbox.layers) do
        memory = math.max(memory, ((layer.setup or NONE).limits or NONE).memory or 0)
      end
    end
  end
  summary.build_memory = memory
end

--- The whole experiment travels to other machines, so a task that was not chosen has its say too.
local function list_locations()
  local locations, seen = {}, {}
  for _, patterns in ipairs(schema.found.locations) do
    add_once(locations, seen, table.concat(patterns, "\0"), patterns)
  end
  return locations
end

--- Whether two tables have the same members, but for the one with this key.
local function agree(a, b, except)
  for key, member in next, a do
    if member ~= b[key] and key ~= except then return false end
  end
  for key in next, b do
    if a[key] == nil then return false end
  end
  return true
end

local function is_plain(start)
  for _, layer in next, start.sandbox.layers do
    if layer.setup then return false end
  end
  return start.sandbox.layers[1] and not start.turns
end

--- Leaves out the starts that add nothing to a summary: they differ from an earlier one only in their repos and
--- fixtures. So do nearly all in a large plan.
local function list_distinct(plan)
  local starts, latest = {}, {}
  for _, start in ipairs(plan.starts) do
    local kind = is_plain(start) and (start.sandbox.env or NONE)
    local other = kind and latest[kind]
    if not (other and agree(start.sandbox, other.sandbox, "layers") and not start.solution == not other.solution
      and agree(start.verify or NONE, other.verify or NONE, "files")) then
      starts[#starts + 1], latest[kind or false] = start, start
    end
  end
  return starts
end

---@param plan trialbox.Plan
---@return table
return function(plan)
  local starts = list_distinct(plan)
  local summary = {
    name = plan.name, tasks = #plan.tasks, repeats = plan.repeats, starts = #plan.starts,
    arms = {}, images = {}, secrets = {}, models = {},
    limits = trial.limits(plan, plan.environment.limits), first_limits = containers.sum_limits(plan.starts[1].sandbox),
    largest = find_largest(starts), limit_pins = pin_limits(starts), label = make_label(starts),
    target = plan.environment.target, locations = list_locations(), budget = plan.budget.run,
    list_prices = next(plan.list_prices) and plan.list_prices,
  }
  for a, arm in ipairs(plan.arms) do
    summary.arms[a] = { agent = arm.agent.id, model = arm.agent.model or engine.null, treatment = arm.treatment.id }
  end
  summary.branch = plan.branch
  if plan.branch and plan.branch.model then summary.arms[1].model = plan.branch.model end
  add_uses(summary, plan, starts)
  add_builds(summary, starts)
  return summary
end
