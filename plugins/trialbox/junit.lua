-- Reads a JUnit XML report, in time that grows only with its length.

---@class trialbox.TestCase
---@field id string
---@field name string
---@field outcome "passed"|"failed"|"skipped"
---@field file? string
---@field is_file? boolean it stands for a whole file or package, such as one that could not be loaded
---@field not_run? boolean its outcome is not known

local ENTITIES = { lt = "<", gt = ">", amp = "&", quot = '"', apos = "'" }
local OUTCOMES = { failure = "failed", error = "failed", skipped = "skipped" }
local OPAQUE = { ["<!--"] = "-->", ["<![CDATA["] = "]]>" }

--- What stands between an entity's "&" and ";", as its character. nil if it is none.
---@param name string
---@return string?
local function decode_entity(name)
  local code = tonumber(name:match("^#(%d+)$") or name:match("^#(x%x+)$") and "0" .. name:sub(2) or "")
  return ENTITIES[name] or code and code >= 0 and code <= 0x10ffff and utf8.char(code) or nil
end

--- Reads a tag's attributes from `at`. Returns them, and where the tag's end begins.
---@param xml string
---@param at integer
---@return table<string, string>, integer
local function read_attributes(xml, at)
  local attributes = {}
  while true do
    local key, quote, start = xml:match("^%s+([^%s=<>/]+)%s*=%s*(['\"])()", at)
    local stop = key and xml:find(quote, start, true)
    if not stop then return attributes, at end
    attributes[key] = xml:sub(start, stop - 1):gsub("&(#?%w+);", decode_entity)
    at = stop + 1
  end
end

--- Where the comment or CDATA section at `at` ends; nil if there is none there.
---@param xml string
---@param at integer
---@return integer?
local function skip_opaque(xml, at)
  for opening, closing in pairs(OPAQUE) do
    if xml:sub(at, at + #opening - 1) == opening then
      return xml:find(closing, at, true) or #xml
    end
  end
end

--- The test cases of a report, or nil if it is not a whole one.
---@param xml string
---@return trialbox.TestCase[]?
return function(xml)
  local cases, case, suites, whole, is_todo = {}, nil, 0, false, false
  local at = xml:find("<", 1, true)
  while at do
    local slash, tag, after = xml:match("^<(/?)([%w_:.-]*)()", at)
    local attributes, stop = read_attributes(xml, after)
    local opens = slash == ""
    local closes = not opens or xml:find("^%s*/>", stop) ~= nil
    if tag == "testsuite" or tag == "testsuites" then
      suites = suites + (opens and 1 or 0) - (closes and 1 or 0)
      whole = suites == 0
    elseif tag == "testcase" then
      if opens then
        local name = attributes.name or ""
        local id = attributes.classname and attributes.classname .. "::" .. name or name
        local ran = attributes.status ~= "notrun" and attributes.status ~= "disabled"
        case = { id = id, name = name, outcome = ran and "passed" or "skipped", file = attributes.file,
          is_file = attributes.classname == "" or name:find("^[^%s]+%.[cm]?[jt]sx?$") ~= nil
            or name:find("^%[%a+ failed%]") ~= nil or name == "initializationError" }
        cases[#cases + 1], is_todo = case, false
      end
      if closes then case = nil end
    elseif OUTCOMES[tag] and opens then
      if case and case.outcome ~= "failed" then
        -- Node.js adds a failure to a test that is marked as to do, and does not count it.
        case.outcome = is_todo and "skipped" or OUTCOMES[tag]
        is_todo = is_todo or tag == "skipped" and attributes.type == "todo"
      elseif not case and tag ~= "skipped" then
        cases[#cases + 1] = { id = "the suite", name = "the suite", outcome = "failed", is_file = true }
      end
    end
    at = xml:find("<", skip_opaque(xml, at) or stop, true)
  end
  return whole and cases or nil
end
