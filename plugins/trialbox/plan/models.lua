-- Providers and budgets, as a plan's trials use them (docs/models.md).
local engine = require "trialbox.engine"
local kinds = require "trialbox.plan.kinds"
local prices = require "trialbox.plan.prices"
local providers = require "trialbox.plan.providers"
local schema = require "trialbox.schema"
local values = require "trialbox.plan.values"

local TRIAL_BUDGET = require "trialbox.plan.default_budget"
local CALLS = { left_out = { variables = "they follow from the provider" } }

local models = {}

local function add_known(plan, name)
  plan.providers[name] = plan.providers[name] or kinds.check(schema.providers, { [name] = {} })[name]
end

--- Completes the experiment's providers and budgets. The makers of models are always among its providers, so
--- that no sandbox gets their keys. Another that needs no declaring is added when it is used.
---@param plan trialbox.Plan
function models.complete(plan)
  plan.providers = kinds.copy(plan.experiment.providers or {})
  for name, known in next, providers.KNOWN do
    if known.models then add_known(plan, name) end
  end
  plan.budget = kinds.copy(plan.experiment.budget or {})
  plan.budget.trial = schema.prices.merge(TRIAL_BUDGET, plan.budget.trial or {})
end

local function find_provider(plan, name)
  if providers.KNOWN[name] and not pcall(add_known, plan, name) then
    error(('the provider "%s" must be declared in `providers`, with its address'):format(name), 0)
  end
  if plan.providers[name] then return plan.providers[name] end
  local names = schema.providers.merge(providers.KNOWN, plan.providers)
  error(('there is no provider "%s"%s'):format(name, values.suggest(name, names)), 0)
end

--- What the gateway needs in order to serve these models: the provider, and each model's price or null.
---@param plan trialbox.Plan
---@param use { provider: string, models: string[], needs_price?: boolean }
---@return { provider: table, models: table, host: string }
function models.configure(plan, use)
  local provider, priced = find_provider(plan, use.provider), {}
  local config = providers.for_gateway(provider)
  for _, url in ipairs { provider.url, config.token_url } do
    local allowed, why = engine.check_provider(url)
    if not allowed then error(why, 0) end
  end
  for _, model in ipairs(use.models) do
    priced[model] = prices.find(plan, provider, model) or engine.null
    if use.needs_price and priced[model] == engine.null then
      error(('a budget in money needs the price of "%s"; add, in US dollars for a million tokens: '
        .. 'prices = { ["%s"] = { input = ..., output = ... } }'):format(model, model), 0)
    end
  end
  return { provider = config, models = priced, host = engine.url_host(provider.url) }
end

--- Adds the room for a reply to `trial:ask`, where the API's own would be small or is lacking.
---@param config table from `configure`
---@return table
function models.add_reply_limits(config)
  for model in next, config.models do
    if config.provider.api == "anthropic" or model:find("claude") then
      config.reply_limits = config.reply_limits or {}
      config.reply_limits[model] = providers.reply_limit(model, 0)
    end
  end
  return config
end

--- As `configure`, but with the provider as it was declared, which is what a digest covers.
local function check_use(plan, use, where, context)
  local ok, config = pcall(models.configure, plan, use)
  if not ok then engine.fail_at(where, context .. tostring(config)) end
  config.provider = plan.providers[use.provider]
  return config
end

--- Gives an arm's agent its provider, and in `calls` its models and its budget. With a budget in money, the
--- prices decide when a trial is stopped, and so they are part of it.
---@param plan trialbox.Plan
---@param agent table
function models.connect(plan, agent)
  if not agent.provider then
    if (agent.steps or "agent") == "agent" then return end
    engine.fail_at(agent.where, "steps come from the gateway only with a `provider`")
  end
  if not agent.model then engine.fail_at(agent.where, "with a `provider` it needs `models`") end
  local budget = plan.budget.trial
  local names = values.join({ agent.model }, agent.extra_models)
  local config = check_use(plan, { provider = agent.provider, models = names,
    needs_price = budget.cost or (plan.budget.run or {}).cost }, agent.where, "")
  agent.provider, agent.steps = config.provider, agent.steps or "reasoning"
  agent.calls = setmetatable({ models = names, budget = budget, host = config.host,
    prices = budget.cost and config.models, variables = providers.variables(config.provider) }, CALLS)
end

local function check_secrets(plan, secrets, where)
  for name, secret in next, secrets or kinds.EMPTY do
    for _, provider in next, secret and plan.providers or {} do
      if (secret.env and secret.env == provider.key_env) or (secret.file and secret.file == provider.key_file)
        or providers.is_cloud_secret(provider, secret.env) then
        engine.fail_at(where, ('the secret %s is the key of the provider "%s", which no sandbox may hold; '
          .. "give the agent that `provider`"):format(name, provider.name))
      end
    end
  end
end

---@param plan trialbox.Plan
---@param start trialbox.Start
function models.check_secrets(plan, start)
  local verify = start.verify or kinds.EMPTY
  check_secrets(plan, start.sandbox.secrets, start.where)
  check_secrets(plan, verify.secrets, start.where)
  for _, sandbox in ipairs { start.sandbox, verify.environment } do
    for _, container in ipairs(sandbox.containers or kinds.EMPTY) do
      check_secrets(plan, container.secrets, container.where)
    end
  end
end

---@param plan trialbox.Plan
---@param start trialbox.Start
function models.check_judge(plan, start)
  local verify = start.verify or kinds.EMPTY
  if not verify.judge then return end
  local use = { provider = verify.judge.provider, models = { verify.judge.model },
    needs_price = (plan.budget.run or {}).cost }
  verify.judge = { provider = check_use(plan, use, start.where, "its judge: ").provider, model = verify.judge.model }
end

--- Gives a model that plays the user its provider and, for a budget in money, its price, so that the digest has them.
---@param plan trialbox.Plan
---@param task table
function models.check_user(plan, task)
  local user = task.simulated_user
  if not (user and user.model) then return end
  local config = check_use(plan, { provider = user.provider, models = { user.model },
    needs_price = user.budget.cost or (plan.budget.run or {}).cost }, task.where, "its simulated user: ")
  user.calls = { provider = config.provider, prices = user.budget.cost and config.models }
end

return models
