-- Remove sessions from a build, each only if the build has folded no more and no less of it than
-- the caller saw.
-- KEYS: places, rows, index, sequences.
-- ARGV: for each session its name, partition and sequence, then its keys and its index entries,
-- each list after its length.
local at, moved = 1, {}
local function remove(command, key, is_unchanged)
  local last = at + tonumber(ARGV[at])
  for first = at + 1, is_unchanged and last or 0, 4000 do  -- Lua's stack holds 8,000 values
    redis.call(command, key, unpack(ARGV, first, math.min(first + 3999, last)))
  end
  at = last + 1
end
while at <= #ARGV do
  local session, partition = ARGV[at], ARGV[at + 1]
  local is_unchanged = redis.call('HGET', KEYS[4], session) == ARGV[at + 2]
  at = at + 3
  remove('HDEL', KEYS[2], is_unchanged)
  remove('ZREM', KEYS[3], is_unchanged)
  if is_unchanged then
    redis.call('HDEL', KEYS[4], session)
    moved[partition] = true
  end
end
-- A writer may have read those rows already. A space after the place's JSON changes no meaning,
-- but makes commit.lua refuse that writer's batch.
for partition in pairs(moved) do
  redis.call('HSET', KEYS[1], partition, redis.call('HGET', KEYS[1], partition) .. ' ')
end
