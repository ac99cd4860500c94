-- The warning that some arm has more than its share of the errors.
local numbers = require "trialbox.formats.lib.numbers"
local statistics = require "trialbox.formats.statistics"

local UNEVEN_GAP = 0.1

--- Takes the arms with the most and the least errors. A smaller gap than UNEVEN_GAP counts if it is significant even
--- as the widest among all pairs of arms.
---@param arms table[] some of which have errors
---@return string?
return function(arms)
  local shares, most, least, count = {}, nil, nil, 0
  for i, arm in ipairs(arms) do
    if arm.trials > 0 then
      shares[i], count = arm.errors / arm.trials, count + 1
      if not most or shares[i] > shares[most] then most = i end
      if not least or shares[i] < shares[least] then least = i end
    end
  end
  local gap, p = shares[most] - shares[least], statistics.test_errors(most, least)
  if gap > UNEVEN_GAP - 1e-9 or (gap > 0 and p * count * (count - 1) / 2 < statistics.ALPHA) then
    return ("Errors fall unevenly on the arms, which may bias the comparison: " ..
      "%s of the trials of %s, but %s of those of %s."):format(numbers.percent(shares[most]), arms[most].label,
      numbers.percent(shares[least]), arms[least].label)
  end
end
