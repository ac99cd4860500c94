-- ${NAME} in a Compose file, and env files. They see what the experiment passes, and never the caller's variables.
local refusal = require "trialbox.refusal"

local variables = {}

--- By name. A secret is "\0NAME\0" until it has reached a service's `environment`.
---@alias trialbox.ComposeVariables table<string, string>

---@class trialbox.ComposeTotals
---@field unset table<string, true> the names that had neither a value nor a default
---@field bytes integer of all that was put in for names
---@field files integer
---@field values integer

local DEPTH_MAX, BYTES_MAX, FILE_MAX = 16, 4 << 20, 256 << 10

--- The place of the "}" that closes what starts at `at`.
local function find_end(text, at)
  local depth = 1
  while depth > 0 do
    at = text:find("[{}]", at + 1)
    if not at then return nil end
    depth = depth + (text:sub(at, at) == "{" and 1 or -1)
  end
  return at
end

--- Puts values in for $NAME, ${NAME} and the forms with "-", "+" and "?".
---@param template string
---@param values trialbox.ComposeVariables
---@param totals trialbox.ComposeTotals
---@param refuse fun(format: string, ...: any)
---@return string
function variables.expand(template, values, totals, refuse)
  local expand

  local function look_up(name)
    local value = values[name]
    totals.unset[name] = totals.unset[name] or value == nil or nil
    totals.bytes = totals.bytes + #(value or "")
    if totals.bytes > BYTES_MAX then refuse("the variables come to over %d MiB", BYTES_MAX >> 20) end
    return value or ""
  end

  local function substitute(inside, depth)
    local name, colon, operator, rest = inside:match("^([%a_][%w_]*)(:?)([-+?]?)(.*)$")
    if not name or operator == "" and name ~= inside then refuse("${%s} is not a form that Compose has", inside) end
    if depth > DEPTH_MAX then refuse("${...} nests deeper than %d", DEPTH_MAX) end
    local is_set = values[name] ~= nil and (colon == "" or values[name] ~= "")
    if operator == "+" then return is_set and expand(rest, depth + 1) or "" end
    if is_set or operator == "" then return look_up(name) end
    if operator == "?" then
      refuse("it needs ${%s} in `env` or `secrets`%s", name, rest == "" and "" or ": " .. rest)
    end
    return expand(rest, depth + 1)
  end

  function expand(text, depth)
    local parts, at = {}, 1
    while true do
      local dollar = text:find("$", at, true)
      parts[#parts + 1] = text:sub(at, (dollar or 0) - 1)
      if not dollar then return table.concat(parts) end
      local name, following = text:match("^[%a_][%w_]*", dollar + 1), text:sub(dollar + 1, dollar + 1)
      if name then
        parts[#parts + 1], at = look_up(name), dollar + #name + 1
      elseif following == "{" then
        local last = find_end(text, dollar + 1) or refuse("a ${ is not closed; write $$ for a dollar sign")
        parts[#parts + 1], at = substitute(text:sub(dollar + 2, last - 1), depth), last + 1
      else
        parts[#parts + 1], at = "$", dollar + (following == "$" and 2 or 1)
      end
    end
  end

  return expand(template, 1)
end

local ESCAPES = { n = "\n", r = "\r", t = "\t", ["\\"] = "\\", ['"'] = '"', ["$"] = "$$" }

--- The value that starts at `at`, whether variables count in it, and the place after it. nil if a quote is open.
local function read_value(text, at)
  local quote = text:match("^['\"]", at)
  if not quote then
    local line = text:match("^[^\n]*", at)
    return line:sub(1, (line:find(" #", 1, true) or 0) - 1):match("^.*%S") or "", true, at + #line
  end
  local last = at ---@type integer?
  repeat
    last = text:find("[\\" .. quote .. "]", last + (text:sub(last, last) == "\\" and 2 or 1))
    if not last then return nil end
  until text:sub(last, last) == quote
  return text:sub(at + 1, last - 1):gsub("\\(.)", quote == '"' and ESCAPES or { ["'"] = "'" }), quote == '"', last + 1
end

--- Adds an env file's variables to `found`.
---@param path string
---@param found trialbox.ComposeVariables
---@param values trialbox.ComposeVariables what ${NAME} sees before `found`
---@param totals trialbox.ComposeTotals
---@param is_raw? boolean whether quotes and dollar signs are as any other character
function variables.read_file(path, found, values, totals, is_raw)
  local text, at = refusal.load(path, "text"), 1
  local function refuse(format, ...)
    refusal.raise("%s:%d: %s", path, select(2, text:sub(1, at - 1):gsub("\n", "")) + 1, format:format(...))
  end
  if #text > FILE_MAX then refuse("it is larger than %d KiB", FILE_MAX >> 10) end
  local seen = setmetatable({}, { __index = function(_, name) return values[name] or found[name] end })
  while true do
    at = text:find("%S", at) or #text + 1
    if at > #text then return end
    local name, sign, after = text:match("^([%w_.%[%]-]+)[ \t]*([=:]?)()", text:match("^export[ \t]+()", at) or at)
    if text:find("^#", at) then
      at = text:find("\n", at, true) or #text + 1
    elseif not name or sign == "" and text:find("^[^\n]", after) then
      refuse("a line must be NAME=VALUE")
    elseif sign == "" then
      found[name], at = values[name] or found[name], after
    elseif is_raw then
      found[name], at = text:match("^([^\n]*)()", after)
    else
      local value, expands, rest = read_value(text, text:match("^[ \t]*()", after))
      if not value then refuse("a quote is not closed") end
      found[name] = expands and variables.expand(value --[[@as string]], seen, totals, refuse) or value
      at = rest --[[@as integer]]
    end
  end
end

return variables
