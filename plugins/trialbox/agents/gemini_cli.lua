local tb = require "trialbox"
local models = require "trialbox.models"

--- Gemini CLI.
return require "trialbox.programs" {
  name = "gemini_cli",
  package = "@google/gemini-cli",
  version = "0.72.0",
  provider = "gemini",
  apis = { "vertex", "gemini" },
  entries = { "@google/gemini-cli/bundle/gemini.js", "@google/gemini-cli/dist/index.js" },
  home = ".gemini",

  prepare = function(launch)
    local model, servers = launch.trial.model, {}
    for name, server in pairs(launch.servers) do
      servers[name] = { command = server.command, [server.type == "sse" and "url" or "httpUrl"] = server.url,
                        type = server.type == "sse" and "sse" or nil, trust = true }
    end
    local thinking = launch.effort and models.gemini_thinking(launch.effort)
    if thinking then -- the API refuses both at once, and the program has a default for one
      thinking.thinkingLevel = thinking.thinkingLevel or tb.null
      thinking.thinkingBudget = thinking.thinkingBudget or tb.null
    end
    local settings = {
      general = { enableAutoUpdate = false, enableAutoUpdateNotification = false },
      privacy = { usageStatisticsEnabled = false },
      security = { auth = { selectedType = launch.trial.api == "vertex" and "vertex-ai" or "gemini-api-key" } },
      mcpServers = servers,
      modelConfigs = thinking and { customOverrides = { {
        match = { model = model },
        modelConfig = { generateContentConfig = { thinkingConfig = thinking } },
      } } },
    }
    return { "--yolo", "--model", model, "--output-format", "stream-json" },
      { GEMINI_CLI_TRUST_WORKSPACE = "true", GEMINI_CLI_NO_RELAUNCH = "true" },
      { ["settings.json"] = tb.json.encode(settings) }
  end,

  session = function(event) return event.type == "init" and event.session_id end,
  resume = function(session) return { "--resume", session } end,

  watch = function(event)
    return event.type == "tool_use" or (event.type == "message" and event.role == "assistant")
  end,

  check_error_line = function(line, trial)
    if next(trial.mcp_servers) and line:find("MCP issues detected", 1, true) then
      trial:error("an MCP server did not start")
    end
  end,
}
