-- The shell agent's side of each API.
local tb = require "trialbox"
local models = require "trialbox.models"

---@class trialbox.ShellCall
---@field id? string
---@field name? string
---@field input? any

---@alias trialbox.ShellResult { call: trialbox.ShellCall, text: string, failed: boolean }

--- `start` returns a path, a request and the history in it. `take` adds a reply to the history and
--- returns its calls. `give` adds their results.
---@class trialbox.Dialect
---@field start fun(model: string, system: string, prompt: string, effort: any): string, table, table
---@field take fun(history: table, reply: table): trialbox.ShellCall[]
---@field give fun(history: table, results: trialbox.ShellResult[])

local NAME, ABOUT = "shell", "Runs a command in a new bash, and returns its output."
local SCHEMA = { type = "object", properties = { command = { type = "string" } },
                 required = { "command" } }
local FUNCTION = { name = NAME, description = ABOUT, parameters = SCHEMA }
local REPLY_TOKENS = 16000

--- What `convert` returns for each item, without the nils.
local function gather(items, convert)
  local list = {}
  for _, item in ipairs(items or {}) do list[#list + 1] = convert(item) or nil end
  return list
end

local function append(history, items) table.move(items, 1, #items, #history + 1, history) end

---@type table<string, trialbox.Dialect>
local dialects = {}

dialects.anthropic = {
  start = function(model, system, prompt, effort)
    local request = { model = model, system = system, max_tokens = REPLY_TOKENS,
      messages = { { role = "user", content = prompt } }, cache_control = { type = "ephemeral" },
      tools = { { name = NAME, description = ABOUT, input_schema = SCHEMA } } }
    if type(effort) == "string" then
      request.thinking = { type = "adaptive", display = "summarized" }
      request.output_config = { effort = effort }
    elseif effort then
      request.thinking = effort > 0 and { type = "enabled", budget_tokens = effort }
        or { type = "disabled" }
      request.max_tokens = REPLY_TOKENS + effort
    end
    return "/v1/messages", request, request.messages
  end,
  take = function(history, reply)
    append(history, { { role = "assistant", content = reply.content } })
    return gather(reply.content, function(block) return block.type == "tool_use" and block end)
  end,
  give = function(history, results)
    append(history, { { role = "user", content = gather(results, function(result)
      return { type = "tool_result", tool_use_id = result.call.id, content = result.text,
               is_error = result.failed }
    end) } })
  end,
}

dialects["openai-responses"] = {
  start = function(model, system, prompt, effort)
    local request = { model = model, instructions = system, store = false,
      input = { { role = "user", content = prompt } }, include = { "reasoning.encrypted_content" },
      reasoning = effort and { effort = effort, summary = "auto" },
      tools = { { type = "function", name = NAME, description = ABOUT, parameters = SCHEMA } } }
    return "/v1/responses", request, request.input
  end,
  take = function(history, reply)
    append(history, reply.output)
    return gather(reply.output, function(item)
      return item.type == "function_call"
        and { id = item.call_id, name = item.name, input = tb.json.decode(item.arguments or "") }
    end)
  end,
  give = function(history, results)
    append(history, gather(results, function(result)
      return { type = "function_call_output", call_id = result.call.id, output = result.text }
    end))
  end,
}

dialects["openai-chat"] = {
  start = function(model, system, prompt, effort)
    local request = { model = model, reasoning_effort = effort,
      messages = { { role = "system", content = system }, { role = "user", content = prompt } },
      tools = { { type = "function", ["function"] = FUNCTION } } }
    return "/v1/chat/completions", request, request.messages
  end,
  take = function(history, reply)
    local message = reply.choices[1].message
    append(history, { message })
    return gather(message.tool_calls, function(call)
      local asked = call["function"] or {}
      return { id = call.id, name = asked.name, input = tb.json.decode(asked.arguments or "") }
    end)
  end,
  give = function(history, results)
    append(history, gather(results, function(result)
      return { role = "tool", tool_call_id = result.call.id, content = result.text }
    end))
  end,
}

dialects.gemini = {
  start = function(model, system, prompt, effort)
    local request = { systemInstruction = { parts = { { text = system } } },
      contents = { { role = "user", parts = { { text = prompt } } } },
      generationConfig = effort and { thinkingConfig = models.gemini_thinking(effort) },
      tools = { { functionDeclarations = { FUNCTION } } } }
    return "/v1beta/models/" .. model .. ":generateContent", request, request.contents
  end,
  take = function(history, reply)
    local content = ((reply.candidates or {})[1] or {}).content or {}
    append(history, { content })
    return gather(content.parts, function(part)
      local call = part.functionCall
      return call and { id = call.id, name = call.name, input = call.args }
    end)
  end,
  give = function(history, results)
    append(history, { { role = "user", parts = gather(results, function(result)
      return { functionResponse = { id = result.call.id, name = result.call.name,
        response = { [result.failed and "error" or "output"] = result.text } } }
    end) } })
  end,
}

return dialects
