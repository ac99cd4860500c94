-- TOML 1.0. Dates and times stay text. Each reader takes the text and a position, and returns its
-- value and the position after it.
local tb = require "trialbox"

local DEPTH_MAX = 60

local ESCAPES = { b = "\b", t = "\t", n = "\n", f = "\f", r = "\r", ['"'] = '"', ["\\"] = "\\" }
local WORDS = { ["true"] = true, ["false"] = false,
  inf = math.huge, ["+inf"] = math.huge, ["-inf"] = -math.huge,
  nan = 0 / 0, ["+nan"] = 0 / 0, ["-nan"] = 0 / 0 }
local RADIXES = { x = { 16, "^[%x_]+$" }, o = { 8, "^[0-7_]+$" }, b = { 2, "^[01_]+$" } }
local MONTH_DAYS = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }
--- An empty table with this metatable is a list in JSON.
local LIST = getmetatable((tb.json.decode "[]"))

local function refuse(at, why)
  error({ at = at, why = why }, 0)
end

local function skip_space(text, at)
  return text:match("^[ \t]*()", at)
end

local function skip_blank_lines(text, at)
  at = text:match("^[ \t\n]*()", at)
  while text:sub(at, at) == "#" do at = text:match("^[^\n]*[ \t\n]*()", at) end
  return at
end

local function read_escape(text, at, multiline)
  local letter = text:sub(at + 1, at + 1)
  if ESCAPES[letter] then return ESCAPES[letter], at + 2 end
  local after = multiline and text:match("^\\[ \t]*\n[ \t\n]*()", at)
  if after then return "", after end
  local digits = text:match("^\\u(%x%x%x%x)", at) or text:match("^\\U(%x%x%x%x%x%x%x%x)", at)
  local code = digits and tonumber(digits, 16)
  if not code or code > 0x10ffff or (code >= 0xd800 and code <= 0xdfff) then
    refuse(at, "a backslash starts no known escape; double it, or use 'single quotes'")
  end
  return utf8.char(code), at + 2 + #digits
end

local function read_string(text, start, may_be_multiline)
  local quote = text:sub(start, start)
  local multiline = may_be_multiline and text:sub(start, start + 2) == quote:rep(3)
  local plain = "^([^" .. quote .. (quote == '"' and "\\" or "") .. (multiline and "" or "\n") .. "]*)()"
  local parts, at = {}, multiline and text:match("^...\n?()", start) or start + 1
  while true do
    parts[#parts + 1], at = text:match(plain, at)
    local stop = text:sub(at, at)
    if stop == "\\" then
      parts[#parts + 1], at = read_escape(text, at, multiline)
    elseif stop ~= quote then
      refuse(start, "a string is not closed")
    elseif not multiline then
      return table.concat(parts), at + 1
    else
      local count = #text:sub(at, at + 4):match("^" .. quote .. "+")
      parts[#parts + 1], at = quote:rep(count % 3), at + count
      if count >= 3 then return table.concat(parts), at end
    end
  end
end

--- Returns the names of a dotted key, and the position after it and any space.
local function read_key(text, at)
  local names = {}
  repeat
    local name, after = text:match("^[ \t]*([%w_-]+)()", at)
    if not name then
      at = skip_space(text, at)
      if not text:find("^[\"']", at) then refuse(at, "a key is missing") end
      name, after = read_string(text, at, false)
    end
    if #names == DEPTH_MAX then refuse(at, "a key has too many parts") end
    names[#names + 1], at = name, skip_space(text, after) + 1
  until text:sub(at - 1, at - 1) ~= "."
  return names, at - 1
end

--- Returns what follows a time of day, or nil.
local function after_time(word)
  local hour, minute, second, rest = word:match("^(%d%d):(%d%d):(%d%d)(.*)")
  if hour and hour < "24" and minute < "60" and second <= "60" then return (rest:gsub("^%.%d+", "")) end
end

local function is_moment(word)
  local year, month, day, rest = word:match("^(%d%d%d%d)%-(%d%d)%-(%d%d)(.*)")
  if not year then return after_time(word) == "" end
  year, month, day = tonumber(year), tonumber(month), tonumber(day)
  local leap = month == 2 and year % 4 == 0 and (year % 100 ~= 0 or year % 400 == 0)
  if day < 1 or day > (leap and 29 or MONTH_DAYS[month] or 0) then return false end
  local zone = rest == "" and "" or rest:find("^[Tt ]") and after_time(rest:sub(2))
  if not zone then return false end
  local hours, minutes = zone:match("^[+-](%d%d):(%d%d)$")
  return zone:find("^[Zz]?$") or (hours and hours < "24" and minutes < "60")
end

local function to_radix(digits, radix)
  local number = 0
  for digit in digits:gmatch("%x") do
    local value = tonumber(digit, radix)
    if number > (math.maxinteger - value) // radix then return nil end
    number = number * radix + value
  end
  return number
end

local function to_number(word)
  local letter, digits = word:match("^0([xob])(.*)")
  local radix = RADIXES[letter]
  if radix then
    local sound = digits:find(radix[2]) and not ("_" .. digits .. "_"):find("__")
    return sound and to_radix(digits, radix[1]) or nil
  end
  if word:find("%D_") or word:find("_%D") or word:find("^_") or word:find("_$") then return nil end
  word = word:gsub("_", "")
  local whole, rest = word:match("^[+-]?(%d+)(.*)")
  if not whole or whole:find("^0.") then return nil end
  if rest == "" then return math.type(tonumber(word)) == "integer" and tonumber(word) or nil end
  rest = rest:gsub("^%.%d+", "")
  return (rest == "" or rest:find("^[eE][+-]?%d+$")) and tonumber(word) or nil
end

local function read_word(text, at)
  local after = text:match("^%d%d%d%d%-%d%d%-%d%d %d[%w.:+-]*()", at) or text:match("^[%w_.:+-]*()", at)
  local word = text:sub(at, after - 1)
  local value = WORDS[word]
  if value == nil then value = to_number(word) or is_moment(word) and word or nil end
  if value == nil then
    refuse(at, word == "" and "a value is missing"
      or ('%s is not a number of up to 64 bits, a date, true or false; text needs "quotes"'):format(word:sub(1, 40)))
  end
  return value, after
end

-- `kinds` says how each table came about, which decides what may still add to it: "header",
-- "dotted", "implied" by a longer header, or "tables" for a list of them. Inline values have none.

local function refuse_twice(at, names, count)
  refuse(at, ("%s is defined twice"):format(table.concat(names, ".", 1, count):sub(1, 200)))
end

local read_value

local function read_pair(text, start, into, kinds, depth)
  local names, at = read_key(text, start)
  if text:sub(at, at) ~= "=" then refuse(at, "a key needs = and a value after it") end
  for i = 1, #names - 1 do
    local inner = into[names[i]]
    if inner == nil then
      inner = {}
    elseif kinds[inner] ~= "dotted" and kinds[inner] ~= "implied" then
      refuse_twice(start, names, i)
    end
    into[names[i]], kinds[inner] = inner, "dotted"
    into = inner
  end
  if into[names[#names]] ~= nil then refuse_twice(start, names, #names) end
  into[names[#names]], at = read_value(text, skip_space(text, at + 1), kinds, depth + #names)
  return at
end

local function read_list(text, at, kinds, depth)
  local list = {}
  at = skip_blank_lines(text, at + 1)
  while text:sub(at, at) ~= "]" do
    list[#list + 1], at = read_value(text, at, kinds, depth + 1)
    at = skip_blank_lines(text, at)
    if not text:find("^[],]", at) then refuse(at, "a list needs a comma or ] here") end
    if text:sub(at, at) == "," then at = skip_blank_lines(text, at + 1) end
  end
  return #list > 0 and list or setmetatable(list, LIST), at + 1
end

local function read_inline_table(text, at, kinds, depth)
  local inline, after = {}, text:match("^{[ \t]*}()", at)
  if after then return inline, after end
  repeat
    at = skip_space(text, read_pair(text, at + 1, inline, kinds, depth))
  until text:sub(at, at) ~= ","
  if text:sub(at, at) ~= "}" then refuse(at, "an inline table needs a comma or } here, on the same line") end
  return inline, at + 1
end

function read_value(text, at, kinds, depth)
  if depth > DEPTH_MAX then refuse(at, ("values nest deeper than %d"):format(DEPTH_MAX)) end
  local first = text:sub(at, at)
  if first == '"' or first == "'" then return read_string(text, at, true) end
  if first == "[" then return read_list(text, at, kinds, depth) end
  if first == "{" then return read_inline_table(text, at, kinds, depth) end
  return read_word(text, at)
end

--- Returns the table that a header opens, and the position after the header.
local function read_header(text, start, root, kinds)
  local brackets = #text:match("^%[%[?", start)
  local names, at = read_key(text, start + brackets)
  if text:sub(at, at + brackets - 1) ~= ("]"):rep(brackets) then refuse(at, "a header is not closed") end
  local into = root
  for i, name in ipairs(names) do
    local wanted = i < #names and "implied" or brackets == 1 and "header" or "tables"
    local inner = into[name]
    local kind = kinds[inner]
    if inner == nil or (kind == "implied" and wanted == "header") then
      inner, kind = inner or {}, wanted
      into[name], kinds[inner] = inner, kind
    elseif not kind or wanted == "header" or (wanted == "tables" and kind ~= wanted) then
      refuse_twice(start, names, i)
    end
    if wanted == "tables" then inner[#inner + 1] = {} end
    into = kind == "tables" and inner[#inner] or inner
  end
  return into, at + brackets
end

local function read_document(text)
  local control = text:find("[\0-\8\11-\31\127]")
  if control then refuse(control, "TOML allows no control character") end
  local root, kinds = {}, {}
  local section, at = root, skip_blank_lines(text, 1)
  while at <= #text do
    if text:sub(at, at) == "[" then
      section, at = read_header(text, at, root, kinds)
    else
      at = read_pair(text, at, section, kinds, 0)
    end
    at = skip_space(text, at)
    if text:find("^[^#\n]", at) then refuse(at, "the line should end here") end
    at = skip_blank_lines(text, at)
  end
  return root
end

--- The table that a TOML text stands for, or nil and why not.
---@param text string as tb.load gives it
---@return table?, string?
return function(text)
  local sound, result = pcall(read_document, text)
  if sound then return result end
  if type(result) ~= "table" then error(result, 0) end
  local _, lines = text:sub(1, result.at - 1):gsub("\n", "")
  return nil, ("line %d: %s"):format(lines + 1, result.why)
end
