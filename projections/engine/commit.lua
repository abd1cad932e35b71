-- Write a batch's changes together with the place that they lead to, unless another writer has
-- moved the place, or the build is gone.
-- KEYS: places, rows, index, sequences.
-- ARGV: partition, old place, new place, then five lists, each after its length.
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then
  return 0
end
local at = 4
local function apply(command, key)
  local last = at + tonumber(ARGV[at])
  for first = at + 1, last, 4000 do  -- Lua's stack holds 8,000 values
    redis.call(command, key, unpack(ARGV, first, math.min(first + 3999, last)))
  end
  at = last + 1
end
apply('HSET', KEYS[2])
apply('HDEL', KEYS[2])
apply('ZADD', KEYS[3])
apply('ZREM', KEYS[3])
apply('HSET', KEYS[4])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
