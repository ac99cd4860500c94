-- The containers of a merged environment as a trial has them (docs/containers.md): each is a sandbox, and
-- they are listed in an order in which they can start.
local engine = require "trialbox.engine"
local kinds = require "trialbox.plan.kinds"
local schema = require "trialbox.schema"
local values = require "trialbox.plan.values"

local FORWARD_MAX = 64

local containers = {}

local function fail_in(container, format, ...)
  engine.fail_at(container.where, format:format(...))
end

local function check_aliases(by_name, names, main_aliases)
  local owners = {}
  for _, name in ipairs(names) do owners[name:lower()] = name end
  for _, alias in ipairs(main_aliases or {}) do owners[alias:lower()] = "main" end
  for _, name in ipairs(names) do
    for _, alias in ipairs(values.join({ name }, by_name[name].aliases)) do
      local owner = owners[alias:lower()] or name
      if owner ~= name then fail_in(by_name[name], '"%s" is a name of the container "%s" too', alias, owner) end
      owners[alias:lower()] = name
    end
  end
end

--- Each name comes after those in its `after`, and otherwise as in `names`.
local function order(by_name, names)
  local ordered, done, way = {}, {}, {}
  local function visit(name)
    if done[name] then return end
    local container = by_name[name]
    for i, earlier in ipairs(way) do
      if earlier == name then
        fail_in(container, "`after` goes in a circle: %s, %s", table.concat(way, ", ", i), name)
      end
    end
    table.insert(way, name)
    for _, other in ipairs(container.after or {}) do
      if by_name[other] then
        visit(other)
      elseif other ~= "main" then
        fail_in(container, '`after`: there is no container "%s"%s', other, values.suggest(other, by_name))
      end
    end
    ordered[#ordered + 1], done[name] = table.remove(way), true
  end
  for _, name in ipairs(names) do visit(name) end
  return ordered
end

local function share_network(one, other)
  local first, second = one.networks or { "default" }, other.networks or { "default" }
  return #values.union(first, second) < #values.union(nil, first) + #values.union(nil, second)
end

local function check_forward(sandbox, environment, where)
  local taken, count = { [engine.MODEL_PORT] = true, [engine.PROXY_PORT] = true }, 0
  local function fail(format, ...) engine.fail_at(where, "`forward`: " .. format:format(...)) end
  for name, ports in next, sandbox.forward or {} do
    local other = name == "main" and environment or (environment.containers or {})[name]
    if not other or other == sandbox then fail('there is no other sandbox "%s"', name) end
    if not share_network(sandbox, other) then fail('"%s" is on none of its networks', name) end
    for _, port in ipairs(ports) do
      if taken[port] then fail("the port %d is the gateway's, or is there twice", port) end
      taken[port], count = true, count + 1
    end
  end
  if count > FORWARD_MAX then fail("it has more than %d ports", FORWARD_MAX) end
end

local function make_sandbox(name, given, limits)
  if not given.base and not ((given.run or {})[1] or (given.entrypoint or {})[1]) then
    fail_in(given, "on the system base it needs `run`")
  end
  if given.once and (given.port or given.ready) then
    fail_in(given, "with `once` it is ready when it has ended, so it takes no `port` or `ready`")
  end
  if given.once and given.restart == "always" then fail_in(given, 'with `once` it can only restart "on-failure"') end
  local sandbox = kinds.copy(schema.Container.defaults)
  for key, member in next, given do sandbox[key] = member end
  sandbox.name, sandbox.base, sandbox.limits = name, given.base or nil, limits
  sandbox.layers = next(given.fixtures or {}) and { { fixtures = given.fixtures } } or kinds.EMPTY
  sandbox.fixtures = nil
  local left_out = kinds.copy((getmetatable(given) or {}).left_out or {})
  left_out.peers, left_out.after_main = "It follows from `networks`", "It follows from `after`"
  return setmetatable(sandbox, { left_out = left_out })
end

--- Notes which of the sandboxes before it a container is linked to, and whether it waits for `main`.
local function relate(sandbox, earlier, environment)
  local waits = { main = true }
  sandbox.peers = share_network(sandbox, environment) and { "main" } or nil
  for _, other in ipairs(earlier) do
    if share_network(sandbox, other) then sandbox.peers = values.join(sandbox.peers, { other.name }) end
    waits[other.name] = other.after_main
  end
  for _, name in ipairs(sandbox.after or {}) do sandbox.after_main = sandbox.after_main or waits[name] end
  return sandbox
end

--- nil if there are none.
---@param environment table merged
---@param where string the place of the task, for mistakes
---@param complete_limits fun(given?: table): table
---@return table[]?
function containers.list(environment, where, complete_limits)
  local by_name, names, list = environment.containers, {}, {}
  for name in next, by_name or {} do names[#names + 1] = name end
  check_forward(environment, environment, where)
  if not by_name or #names == 0 then return nil end
  if #names > schema.CONTAINERS_MAX then
    engine.fail_at(where, ("it has more than %d containers"):format(schema.CONTAINERS_MAX))
  end
  table.sort(names)
  check_aliases(by_name, names, environment.aliases)
  for i, name in ipairs(order(by_name, names)) do
    check_forward(by_name[name], environment, by_name[name].where)
    local limits = complete_limits(by_name[name].limits)
    limits.time, limits.changes = nil, nil
    list[i] = relate(make_sandbox(name, by_name[name], limits), list, environment)
  end
  return list
end

--- A sandbox and its containers, which all run at the same time.
---@param sandbox table
---@return table[]
function containers.with(sandbox)
  return sandbox.containers and values.join({ sandbox }, sandbox.containers) or { sandbox }
end

--- The agent's sandbox, the verifier's own, and the containers of each.
---@param start trialbox.Start
---@return table[]
function containers.of_start(start)
  local own = start.verify and start.verify.environment
  return values.join(containers.with(start.sandbox), own and containers.with(own))
end

--- What they take together. The policy counts each as one of its `trials`.
---@param sandbox table
---@return table<string, integer>
function containers.sum_limits(sandbox)
  local sum = { trials = 0, memory = 0, cpus = 0, pids = 0, disk = 0 }
  for _, one in ipairs(containers.with(sandbox)) do
    local limits = one.limits
    sum.trials, sum.memory, sum.cpus = sum.trials + 1, sum.memory + limits.memory, sum.cpus + limits.cpus
    sum.pids, sum.disk = sum.pids + limits.pids, sum.disk + (sandbox.scratch == "memory" and 0 or limits.disk)
  end
  return sum
end

--- Refuses a sandbox that could never get room together with its containers.
---@param sandbox table
---@param totals table<string, number> the most that all of the user's sandboxes may have
---@param where string
function containers.check_totals(sandbox, totals, where)
  if not sandbox.containers then return end
  local sum = containers.sum_limits(sandbox)
  if sum.trials > totals.trials then
    engine.fail_at(where, ("with its containers it is %d sandboxes, and here you may have %d at once")
      :format(sum.trials, totals.trials))
  end
  for _, resource in ipairs { "memory", "cpus", "pids", "disk" } do
    if sum[resource] > totals[resource] then
      engine.fail_at(where, ("with its containers, `limits.%s` comes to %s, and here you may have %s at once"):format(
        resource, engine.format_amount(resource, sum[resource]), engine.format_amount(resource, totals[resource])))
    end
  end
end

return containers
