-- Result rows as JSON, one to a line.

---@type trialbox.Format
return {
  results = function(run)
    local out = io.stdout
    for row in run.rows() do out:write(tostring(row), "\n") end
  end,
}
