-- The start of each experiment that model_experiment (lib.sh) writes.
-- luacheck: ignore 211
local tb = require "trialbox"

local function merge(base, more)
  for key, value in pairs(more or {}) do base[key] = value end
  return base
end

local function client(dialect, mode, more)
  local api = (dialect == "chat" or dialect == "responses") and "openai" or dialect
  return merge({ id = dialect .. "-" .. mode, provider = api, models = { "m" }, steps = "gateway",
    files = { { path = "client.py", at = "client.py" } },
    run = { "python3", "-S", "/agent/client.py", dialect, mode } }, more)
end

local function with(more)
  local providers = {}
  for _, api in ipairs { "anthropic", "openai", "gemini" } do
    providers[api] = { url = "PROVIDER_URL", key_env = "LAB_KEY", retries = 1 }
  end
  return tb.experiment(merge({ providers = providers, environment = { scratch = "memory" },
    tasks = { { id = "make", prompt = "Make the file.", verify = "test -e done" } } }, more))
end
