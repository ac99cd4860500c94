-- What commands make of their options, where that takes more than a line or two. host/cli/lua.c calls these functions
-- by name. Each raises an error for a mistake. No plugin can replace this folder.
local images = require "trialbox.cli.images"
local runs = require "trialbox.cli.runs"

---@type table<string, fun(arguments: trialbox.Arguments): any>
return {
  ["image build"] = images.build,
  ["image import"] = images.import,
  budget = runs.budget,
  target = runs.target,
  check_passed = runs.check_passed,
}
