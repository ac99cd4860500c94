---@meta trialbox.cli.native
-- This folder has the same functions from C as the site's commands.

--- A command's words. Each option that was given has its last value under its name; that of a switch is "".
---@class trialbox.Arguments
---@field operands string[]
---@field values table<string, string[]> all values of each option that the command has
---@field context any what else the function is told
---@field [string] any

---@class trialbox.CliNative: trialbox.SiteNative
local native = {}

return native
