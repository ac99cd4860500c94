-- How the engine calls built-in Lua for a trial (`trial_call` in host/run/trial.h). A module is loaded only when a
-- trial needs it.

---@param name string a module's and one of its functions', such as "turns.grades.combine"
return function(name, ...)
  local module, member = name:match("^(.+)%.(.+)")
  return require("trialbox." .. module)[member](...)
end
