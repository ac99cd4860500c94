-- What one of doctor's probes has found. An error keeps trials from starting; a warning does not.
local native = require "trialbox.site.native"

local WRITABLE_BY_OTHERS = tonumber("022", 8)

---@class trialbox.Checkup
---@field policy? trialbox.Policy nil if it can't be read
---@field lines string[]
---@field has_error? boolean
---@field has_warning? boolean
local Checkup = {}
Checkup.__index = Checkup

---@param policy? trialbox.Policy
---@return trialbox.Checkup
function Checkup.new(policy)
  return setmetatable({ policy = policy, lines = {} }, Checkup)
end

---@type fun(checkup: trialbox.Checkup, text: string, fix?: string)
local function add(checkup, text, fix)
  table.insert(checkup.lines, text)
  if fix then table.insert(checkup.lines, "  to mend: " .. fix) end
end

---@param text string
---@param fix? string what to do about it
function Checkup:error(text, fix)
  self.has_error = true
  add(self, text, fix)
end

---@param text string
---@param fix? string
function Checkup:warning(text, fix)
  self.has_warning = true
  add(self, text, fix)
end

---@type fun(path: string): string
function Checkup.parent_of(path)
  return path:match "^(.+)/" or "/"
end

--- Checks, as the helper does, that the path and each folder above it belongs to root, is writable by no one else,
--- and is not a symbolic link. If not, it adds an error and returns false.
---@param path string absolute
---@return boolean
function Checkup:root_owned(path)
  if path ~= "/" and not self:root_owned(Checkup.parent_of(path)) then return false end
  local status, why = native.lstat(path)
  if not status then
    self:error(path .. ": " .. why, "make it as root, or install trialbox again")
  elseif status.kind == "link" then
    self:error(path .. " is a link, and the helper follows none", "use the real path, or a bind mount")
  elseif status.uid ~= 0 or status.mode & WRITABLE_BY_OTHERS ~= 0 then
    self:error(path .. " can be changed by someone other than root",
      ("chown root %s && chmod go-w %s"):format(path, path))
  else
    return true
  end
  return false
end

return Checkup
