-- Compares the global `string`, which has our matcher, with Lua's own on random input.
local original = ...
assert(original.find ~= string.find)

local PIECES = { "a", "b", "A", "1", " ", "\0", "\200", ".", "*", "+", "-", "?", "^", "$", "%", "[", "]", "(", ")",
  "()", "(a*)", "(.)", "(.-)", "%1", "%2", "%0", "%b()", "%baa", "%b", "%f[a]", "%f[^%w]", "%f", "%a", "%A", "%d",
  "%s", "%S", "%z", "%q", "%.", "[ab]", "[^a]", "[a-z]", "[]]", "[a-]", "[%a-]", "[%]-a]", "[ -%]]", "[^" }
local LETTERS = { "a", "a", "a", "b", "b", "A", "1", " ", "\0", "\200", "(", ")", "]", "-", "%", "^", "$", "q" }
local REPLACEMENTS = { "", "x", "%0", "<%1>", "%2%1", "%%", "%", "%x", 7, { a = "A", b = false, [1] = 2, A = {} },
  function(first, second) return second or first == "a" and 1.5 end, true }
local NUMBERS = { -20, -2, -1, 0, 1, 2, 3, 9, 20, math.mininteger, math.maxinteger }

local function pick(list)
  return list[math.random(#list)]
end

local function compose(list, most)
  local parts = {}
  for i = 1, math.random(0, most) do parts[i] = pick(list) end
  return table.concat(parts)
end

-- The words of an error are our own.
local function show(ok, ...)
  local parts = table.pack(...)
  for i = 1, parts.n do parts[i] = type(parts[i]) .. " " .. tostring(parts[i]) end
  return ok and table.concat(parts, ", ") or "an error"
end

local function call(library, name, ...)
  if name ~= "gmatch" then return library[name](...) end
  local found = {}
  for first, second in library.gmatch(...) do found[#found + 1] = show(true, first, second) end
  return table.concat(found, "; ")
end

local function compare(name, ...)
  local expected, got = show(pcall(call, original, name, ...)), show(pcall(call, string, name, ...))
  if expected ~= got then error(("%s(%q): %q, not %q"):format(name, show(true, ...), got, expected)) end
end

for name = 0, 255 do
  for c = 0, 255 do compare("find", string.char(c), "%" .. string.char(name)) end
end
for _, count in ipairs { 32, 33, 150, 300 } do
  compare("match", ("a"):rep(count), ("(a)"):rep(count))
  compare("match", ("a"):rep(count), ("a?"):rep(count))
  compare("match", "a", ("b*"):rep(count))
end

math.randomseed(1)
for _ = 1, 100000 do
  local subject, pattern = compose(LETTERS, 10), compose(PIECES, 5)
  local number = math.random(3) == 1 and pick(NUMBERS) or nil
  compare("find", subject, pattern, number, math.random(8) == 1)
  compare("match", subject, pattern, number)
  compare("gmatch", subject, pattern, number)
  compare("gsub", subject, pattern, pick(REPLACEMENTS), number)
end
