-- What a model costs: the user's own price, or else its list price (docs/models.md#prices).
--
-- A run records the list prices that it began with, and keeps them. So newer lists change neither its
-- digests nor where its budgets stop a trial.
local engine = require "trialbox.engine"
local kinds = require "trialbox.plan.kinds"
local providers = require "trialbox.plan.providers"
local schema = require "trialbox.schema"

local prices = {}

local function check(kind, written, source)
  local ok, checked = pcall(kinds.check, kind, written)
  if not ok then error(source .. ": " .. checked, 0) end
  return checked
end

--- Gives the plan its `prices` and its `list_prices`.
---@param plan trialbox.Plan
---@param sent? table the prices of whoever sent the run to this machine
---@param recorded? table the `list_prices` of a run that is opened again
function prices.load(plan, sent, recorded)
  local own, files, why = {}, engine.price_files()
  for _, file in ipairs(files or error(why, 0)) do
    own = schema.prices.merge(own, check(schema.prices, file.prices, file.path))
  end
  plan.prices = schema.prices.merge(schema.prices.merge(own, plan.experiment.prices or {}), sent or {})
  plan.list_prices = check(kinds.map(schema.prices), recorded or {}, "run.json")
end

--- Without the date of a snapshot, as in NAME-20250929 or Vertex's NAME@20250929.
local function undated(model)
  return model:match("^(.-)[-@]20%d%d[%d-][%d-][%d-][%d-]+$")
end

--- Only a list that is needed is loaded. Bedrock's names end in a version, such as -v1:0.
local function look_up(list, model)
  local listed = require("trialbox.plan.price_lists." .. list)
  local plain = model:match("^(.-)%-v%d+:?%d*$") or model:match("^(.-)@default$") or model
  return listed[model] or listed[plain] or listed[undated(plain)]
end

--- A provider that has no price of its own for a model is taken to ask what the model's maker does.
local function find_list_price(provider, model)
  local list, name = providers.price_list(provider), model:lower()
  local price = list and look_up(list, name)
  if price then return price end
  name = list and name:match("^%a+/(.*)") or name
  local maker = providers.KNOWN[providers.maker_of(name)]
  return maker and look_up(maker.prices, name)
end

---@type fun(price: table?, factor: number): table?
local function scaled(price, factor)
  if not price or factor == 1 then return price end
  local result = { above = price.above, long = scaled(price.long, factor) }
  for key, value in next, price do result[key] = result[key] or tonumber(("%.12g"):format(value * factor)) end
  return result
end

---@param plan trialbox.Plan
---@param provider table
---@param model string
---@return table?
function prices.find(plan, provider, model)
  local listed = plan.list_prices[provider.name] or {}
  local own = plan.prices[model] or plan.prices[undated(model)]
  if own then return own end
  listed[model] = listed[model] or scaled(find_list_price(provider, model), providers.price_factor(provider, model))
  plan.list_prices[provider.name] = next(listed) and listed
  return listed[model]
end

return prices
