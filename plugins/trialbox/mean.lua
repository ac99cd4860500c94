--- The mean of so many scores, without the error of binary fractions. Three scores of 0.7 would otherwise have a mean
--- below 0.7, and miss that `pass_score`.
---@param sum number
---@param count integer
---@return number
return function(sum, count)
  return tonumber(("%.12g"):format(sum / count)) --[[@as number]]
end
