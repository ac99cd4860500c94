-- The little that a task's settings depend on in its Dockerfile. The engine builds the image.
local tb = require "trialbox"

--- The instructions, each on one line, without comments and here-documents.
local function instructions(text)
  local found, pending, terminators = {}, {}, {}
  for line in text:gmatch("[^\n]+") do
    if terminators[1] then
      if line:gsub("^\t+", "") == terminators[1] then table.remove(terminators, 1) end
    elseif line:find("^%s*[^#%s]") then
      local continued = line:match("^(.*)\\%s*$")
      pending[#pending + 1] = continued or line
      if not continued then
        found[#found + 1], pending = table.concat(pending), {}
        for word in found[#found]:gmatch("%s%d?<<%-?[\"']?([%a_][%w_]*)") do table.insert(terminators, word) end
      end
    end
  end
  return found
end

---@class trialbox.HarborStage
---@field entrypoint? string[]
---@field user? string
---@field has_tests? boolean whether it puts anything at /tests

--- What the last stage has, or takes from earlier ones.
---@param text string
---@return trialbox.HarborStage
return function(text)
  local stages, stage = {}, {}
  for _, instruction in ipairs(instructions(text)) do
    local word, rest = instruction:match("^%s*(%S+)%s*(.*)")
    word = word:upper()
    if word == "FROM" then
      local from, alias = rest:lower():gsub("^%-%-%S+%s+", ""):match("^(%S*)(.*)")
      stage = setmetatable({}, { __index = stages[from] })
      stages[alias:match("^%s+as%s+(%S+)") or stage] = stage
    elseif word == "ENTRYPOINT" then
      local argv = rest:find("^%[") and tb.json.decode(rest) or { "/bin/sh", "-c", rest }
      stage.entrypoint = (argv[1] or "") ~= "" and argv
    elseif word == "USER" then
      stage.user = rest:match("%S+")
    elseif word ~= "ENV" and word ~= "CMD" and (" " .. rest):find('[%s">]/tests%f[^%w_.-]') then
      stage.has_tests = true
    end
  end
  return stage
end
