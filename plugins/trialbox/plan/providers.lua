-- All that trialbox knows of providers and their APIs (docs/providers.md). C learns it from here.
local engine = require "trialbox.engine"
local kinds = require "trialbox.plan.kinds"

local ENDPOINT = ("http://127.0.0.1:%s"):format(engine.MODEL_PORT)
local PLACEHOLDER = "trialbox-placeholder-not-a-key"

local function env_value(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

local CODEX_HOME = env_value "CODEX_HOME" or (env_value "HOME" or "") .. "/.codex"

local providers = {}

---@class trialbox.Api
---@field key_header string
---@field variables table<string, string> what a trial's agent gets
---@field url_has_version? boolean its own clients add no version to a base URL
---@field credentials? string those of a provider that gives no key
---@field url_in? fun(region: string): string

local function vertex_url(region)
  if region == "global" then return "https://aiplatform.googleapis.com" end
  local form = region:find("-", 1, true) and "https://%s-aiplatform.googleapis.com"
  return (form or "https://aiplatform.%s.rep.googleapis.com"):format(region)
end

local OPENAI = { key_header = "authorization", url_has_version = true,
  variables = { OPENAI_BASE_URL = ENDPOINT .. "/v1", OPENAI_API_KEY = PLACEHOLDER } }

--- By the value of a provider's `api`.
---@type table<string, trialbox.Api>
providers.APIS = {
  anthropic = { key_header = "x-api-key",
    variables = { ANTHROPIC_BASE_URL = ENDPOINT, ANTHROPIC_API_KEY = PLACEHOLDER } },
  cohere = { key_header = "authorization", variables = { CO_API_URL = ENDPOINT, CO_API_KEY = PLACEHOLDER } },
  gemini = { key_header = "x-goog-api-key",
    variables = { GOOGLE_GEMINI_BASE_URL = ENDPOINT, GEMINI_API_KEY = PLACEHOLDER } },
  openai = OPENAI,
  ["openai-chat"] = OPENAI,
  ["openai-responses"] = OPENAI,
  -- The clouds' clients are told to look for no credentials. The region and project that they name are not used.
  bedrock = { key_header = "authorization", credentials = "aws",
    url_in = function(region) return ("https://bedrock-runtime.%s.amazonaws.com"):format(region) end,
    variables = { AWS_ENDPOINT_URL_BEDROCK_RUNTIME = ENDPOINT, AWS_BEARER_TOKEN_BEDROCK = PLACEHOLDER,
      AWS_EC2_METADATA_DISABLED = "true", ANTHROPIC_BEDROCK_BASE_URL = ENDPOINT, CLAUDE_CODE_USE_BEDROCK = "1",
      CLAUDE_CODE_SKIP_BEDROCK_AUTH = "1" } },
  vertex = { key_header = "x-goog-api-key", credentials = "google", url_in = vertex_url,
    variables = { GOOGLE_VERTEX_BASE_URL = ENDPOINT, GOOGLE_API_KEY = PLACEHOLDER, GOOGLE_GENAI_USE_VERTEXAI = "true",
      METADATA_SERVER_DETECTION = "none", ANTHROPIC_VERTEX_BASE_URL = ENDPOINT .. "/v1", CLOUD_ML_REGION = "global",
      ANTHROPIC_VERTEX_PROJECT_ID = "trialbox", CLAUDE_CODE_USE_VERTEX = "1", CLAUDE_CODE_SKIP_VERTEX_AUTH = "1" } },
}

---@class trialbox.KnownProvider
---@field api string
---@field main_api? string of the two that `api` stands for, the one to prefer to Chat Completions
---@field url? string without one, the experiment has to give it
---@field host? string a pattern for its hosts, if it has more than that of `url`
---@field path? string for a URL that has none
---@field key_env? string
---@field key_file? string
---@field key_folder_env? string the variable that chose `key_file`, which a run takes to other machines
---@field key_headers? table<string, string> in place of an API's own, by the first word of its name
---@field login? table what the gateway needs in order to refresh the login in `key_file`
---@field variables? table<string, string> in place of the API's
---@field program? string a subscription serves this agent program alone
---@field prices string the list that has its prices
---@field models? string[] patterns for the names of the models that it makes

--- The providers that need no declaring, by name.
---@type table<string, trialbox.KnownProvider>
providers.KNOWN = {
  anthropic = { api = "anthropic", url = "https://api.anthropic.com", key_env = "ANTHROPIC_API_KEY",
    prices = "anthropic", models = { "^claude" } },
  openai = { api = "openai", url = "https://api.openai.com", key_env = "OPENAI_API_KEY",
    main_api = "openai-responses", prices = "openai", models = { "^gpt", "^o%d" } },
  gemini = { api = "gemini", url = "https://generativelanguage.googleapis.com", key_env = "GEMINI_API_KEY",
    prices = "google", models = { "^gemini" } },
  openrouter = { api = "openai", url = "https://openrouter.ai/api/v1", key_env = "OPENROUTER_API_KEY",
    key_headers = { anthropic = "authorization" }, prices = "openrouter" },
  azure = { api = "openai", host = "%.azure%.com$", path = "/openai/v1", key_env = "AZURE_OPENAI_API_KEY",
    key_headers = { openai = "api-key" }, prices = "azure" },
  ["claude-subscription"] = { api = "anthropic", url = "https://api.anthropic.com", program = "claude_code",
    key_env = "CLAUDE_CODE_OAUTH_TOKEN", key_headers = { anthropic = "authorization" }, prices = "anthropic",
    variables = { ANTHROPIC_BASE_URL = ENDPOINT, CLAUDE_CODE_OAUTH_TOKEN = PLACEHOLDER } },
  ["chatgpt-subscription"] = { api = "openai-responses", url = "https://chatgpt.com/backend-api/codex",
    program = "codex", key_file = CODEX_HOME .. "/auth.json", prices = "openai",
    key_folder_env = env_value "CODEX_HOME" and "CODEX_HOME",
    login = { credentials = "codex", client_id = "app_EMoamEEZ73f0CkXaXp7hrann",
      token_url = env_value "CODEX_REFRESH_TOKEN_URL_OVERRIDE" or "https://auth.openai.com/oauth/token" } },
  bedrock = { api = "bedrock", host = "^bedrock.*%.amazonaws%.com$", prices = "aws" },
  vertex = { api = "vertex", host = "aiplatform.*%.googleapis%.com$", prices = "google" },
}

local function has_host(known, url)
  local host = engine.url_host(url) or ""
  if known.host then return host:find(known.host) ~= nil end
  return host == engine.url_host(known.url or "")
end

--- The variables that hold each kind of `credentials`, or say whose they are. A remote worker gets those that are set.
---@type table<string, string[]>
providers.CLOUD_VARIABLES = {
  aws = { "AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE",
    "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE" },
  entra = { "AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_AUTHORITY_HOST" },
  google = { "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_QUOTA_PROJECT", "CLOUDSDK_CONFIG" },
}

---@param provider table
---@param variable? string
---@return boolean
function providers.is_cloud_secret(provider, variable)
  for _, name in ipairs(providers.CLOUD_VARIABLES[provider.credentials] or {}) do
    if name == variable then return name:find "SECRET" ~= nil or name:find "TOKEN" ~= nil end
  end
  return false
end

--- The keys that a cloud implies (docs/clouds.md).
---@param provider table
function providers.complete_cloud(provider)
  local api, has_key = providers.APIS[provider.api] or {}, provider.key_env or provider.key_file
  kinds.must(not (provider.credentials and has_key), "give `credentials` or a key, not both")
  kinds.must(not provider.project or provider.api == "vertex", "`project` is for the vertex API")
  if not has_key then provider.credentials = provider.credentials or api.credentials end
  if provider.api == "vertex" then
    kinds.must(provider.project or has_key, "needs `project`")
    provider.region = provider.region or "global"
  elseif provider.credentials == "aws" or provider.api == "bedrock" then
    provider.region = provider.region or (engine.url_host(provider.url or "") or ""):match("%.(%l+%-[%l-]+%-%d+)%.")
    kinds.must(provider.region, 'needs `region`, such as "us-east-1"')
  else
    kinds.must(not provider.region, "`region` is for Bedrock and Vertex")
  end
  provider.url = provider.url or api.url_in and api.url_in(provider.region)
end

--- Gives a provider, as the schema has checked it, the keys that its name implies.
---@param provider table
function providers.complete(provider)
  local known = providers.KNOWN[provider.name]
  if not known then return end
  -- Another address does not get the usual key.
  local is_usual = not provider.url or not known.url and has_host(known, provider.url)
  provider.api, provider.url = provider.api or known.api, provider.url or known.url
  if is_usual and not (provider.key_env or provider.key_file or provider.credentials) then
    provider.key_env, provider.key_file = known.key_env, known.key_file
  end
end

--- The provider as the gateway takes it (host/gateway/protocol.h).
---@param provider table
---@return table
function providers.for_gateway(provider)
  local known, api = providers.KNOWN[provider.name] or {}, providers.APIS[provider.api]
  local config = kinds.copy(provider)
  local root, path, query = provider.url:match("^(.-//[^/?]*)([^?]*)(.*)")
  path = path:gsub("/+$", "")
  if path == "" and api.url_has_version and known.path then path = known.path end
  config.url, config.url_is_whole = root .. path .. query, api.url_has_version and path ~= ""
  config.key_header = provider.key_header or (known.key_headers or {})[provider.api:match "%a+"] or api.key_header
  for key, value in next, provider.key_file and known.login or {} do config[key] = value end
  return config
end

--- The variables that lead an agent to the provider, each as NAME=VALUE.
---@param provider table
---@return string[]
function providers.variables(provider)
  local list = { "TRIALBOX_API=" .. provider.api, "TRIALBOX_ENDPOINT=" .. ENDPOINT }
  for name, value in next, (providers.KNOWN[provider.name] or {}).variables or providers.APIS[provider.api].variables do
    list[#list + 1] = name .. "=" .. value
  end
  if provider.api == "bedrock" then list[#list + 1] = "AWS_REGION=" .. provider.region end
  table.sort(list)
  return list
end

--- The list that has a provider's prices, by its name or else by its host.
---@param provider table
---@return string?
function providers.price_list(provider)
  if providers.KNOWN[provider.name] then return providers.KNOWN[provider.name].prices end
  for _, known in next, providers.KNOWN do
    if has_host(known, provider.url) then return known.prices end
  end
end

--- A subscription is for one agent program. Returns why anything else can't use this provider.
---@param name? string
---@param program? string as in tb.agents.NAME
---@return string?
function providers.refusal(name, program)
  local only = (providers.KNOWN[name] or {}).program
  return only and only ~= program and ('the provider "%s" is a login for tb.agents.%s alone'):format(name, only) or nil
end

--- The name of the provider that makes a model, as far as the model's name tells.
---@param model string
---@return string?
function providers.maker_of(model)
  for name, known in next, providers.KNOWN do
    for _, pattern in ipairs(known.models or {}) do
      if model:find(pattern) then return name end
    end
  end
end

--- Claude's version, as in claude-opus-4-1-20250805 or claude-3.5-haiku. A name with none is taken to be new.
---@type fun(model: string): number
local function claude_version(model)
  local major, rest = model:match("claude%-%l*%-?(%d%d?)%f[%D](.*)")
  return major and tonumber(major .. "." .. (rest:match("^[.-](%d)%f[%D]") or "0")) or math.huge
end

--- The Anthropic API takes no request without a limit on the reply's length, nor one above the model's own.
---@param model string
---@param thinking integer the request's budget for thinking
---@return integer
function providers.reply_limit(model, thinking)
  if not model:find("claude") then return 32000 + thinking end
  local version = claude_version(model)
  if version >= 4.6 then return 128000 end
  if version >= 3.7 then return version < 4.5 and model:find("opus") and 32000 or 64000 end
  return version >= 3.5 and 8192 or 4096
end

--- What a list price is multiplied by. Vertex asks a tenth more for newer models outside its global endpoint.
---@param provider table
---@param model string
---@return number
function providers.price_factor(provider, model)
  if provider.api ~= "vertex" or provider.region == "global" then return 1 end
  local is_new = model:find("claude") and claude_version(model) >= 4.5
    or tonumber(model:match("gemini%-(%d+)") or "0") >= 3
  return is_new and 1.1 or 1
end

return providers
