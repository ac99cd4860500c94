local tb = require "trialbox"

--- Claude Code.
return require "trialbox.programs" {
  name = "claude_code",
  package = "@anthropic-ai/claude-code",
  version = "2.1.361",
  provider = "anthropic",
  apis = { "bedrock", "vertex", "anthropic" },
  efforts = { "low", "medium", "high", "xhigh", "max" },
  entries = { "@anthropic-ai/claude-code-linux-*64/claude", "@anthropic-ai/claude-code/cli.js" },
  home = ".claude",

  prepare = function(launch)
    local model, mcp = launch.trial.model, launch.variables.TRIALBOX_MCP
    local args = tb.join(mcp and { "--mcp-config", mcp },
      launch.effort and { "--effort", launch.effort },
      { "--model", model, "--print", "--output-format", "stream-json", "--verbose",
        "--thinking-display", "summarized", "--dangerously-skip-permissions" })
    return args, {
      IS_SANDBOX = "1",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1",
      -- Side calls and subagents ask for a model by its family. An arm has only its own.
      ANTHROPIC_DEFAULT_HAIKU_MODEL = model,
      ANTHROPIC_DEFAULT_SONNET_MODEL = model,
      ANTHROPIC_DEFAULT_OPUS_MODEL = model,
    }
  end,

  session = function(event) return event.subtype == "init" and event.session_id end,
  resume = function(session) return { "--resume", session } end,

  watch = function(event) return event.type == "assistant" and not event.error end,

  check_event = function(event, trial)
    for _, server in ipairs(event.subtype == "init" and event.mcp_servers or {}) do
      if server.status == "failed" and trial.mcp_servers[server.name] then
        trial:error(('the MCP server "%s" did not start'):format(server.name))
      end
    end
  end,
}
