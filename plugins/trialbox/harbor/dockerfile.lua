-- The little that a task's settings depend on in its Dockerfile. The engine builds the image.
local tb = require "trialbox"
local parse = require("trialbox.native").dockerfile
local refuse = require("trialbox.harbor.folder").refuse

---@class trialbox.HarborStage
---@field entrypoint? string[]
---@field user? string
---@field has_tests? boolean whether it puts anything at /tests

--- Whether an instruction names /tests. A RUN's here-documents are part of its command.
local function names_tests(instruction)
  local scripts = instruction.keyword == "RUN" and table.concat(instruction.heredocs, " ") or ""
  return (" " .. instruction.text .. " " .. scripts):find('[%s">]/tests%f[^%w_.-]') ~= nil
end

--- What the last stage sets, or inherits from earlier ones. Refuses a file that can't be parsed.
---@param folder trialbox.HarborFolder
---@param name string the Dockerfile's path in the folder
---@return trialbox.HarborStage
return function(folder, name)
  local instructions, why = parse(tb.read(folder.path .. "/" .. name), name)
  if not instructions then refuse("%s", why) end
  local stages, stage = {}, {}
  for _, instruction in ipairs(instructions) do
    local keyword, text = instruction.keyword, instruction.text
    if keyword == "FROM" then
      local from, alias = text:lower():match("^(%S*)(.*)")
      stage = setmetatable({}, { __index = stages[from] })
      stages[alias:match("^%s+as%s+(%S+)") or stage] = stage
    elseif keyword == "ENTRYPOINT" then
      local argv = instruction.list or { "/bin/sh", "-c", text }
      stage.entrypoint = (argv[1] or "") ~= "" and argv
    elseif keyword == "USER" then
      stage.user = text:match("%S+")
    elseif keyword ~= "ENV" and keyword ~= "CMD" and names_tests(instruction) then
      stage.has_tests = true
    end
  end
  return stage
end
