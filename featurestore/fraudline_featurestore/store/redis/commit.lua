-- Commits one transaction of `RedisLive`, or changes nothing and says why.
local META, CARDS, FRAUDS, IDS, MERCHANTS, JOURNAL, TURN = 1, 2, 3, 4, 5, 6, 7
local stamp, writer, insists, base = ARGV[1], ARGV[2], ARGV[3] == '1', tonumber(ARGV[4])
-- From here on, in fours: the table, the key, the value that was read ('?' if none was), the new.
local FIRST, UNREAD = 5, '?'
local DAYS = 128 -- As in `kernels.merchants.ACTIVITY`.

local meta = redis.call('HMGET', KEYS[META], 'stamp', 'last', 'drained')
if meta[1] ~= stamp then return 'lost' end
local turn = redis.call('GET', KEYS[TURN])
if turn and turn ~= writer then return 'wait' end

local function stored(table, key)
  return redis.call('HGET', KEYS[table], key) or ''
end

for i = FIRST, #ARGV, 4 do
  local table, old = tonumber(ARGV[i]), ARGV[i + 2]
  if table < MERCHANTS and old ~= UNREAD and old ~= stored(table, ARGV[i + 1]) then
    -- A large batch could lose to small ones for ever, so after some tries it gets a turn alone.
    if insists then redis.call('SET', KEYS[TURN], writer, 'PX', 250) end
    return 'conflict'
  end
end

local function activity(packed)
  packed = packed .. string.rep('\0', 16 + 4 * DAYS - #packed)
  local total, last_day = struct.unpack('<i8i8', packed)
  return total, last_day, function(day)
    local back = last_day - day
    return (back >= 0 and back < DAYS) and struct.unpack('<I4', packed, 17 + 4 * back) or 0
  end
end

-- Counts commute, so a merchant that another gateway changed takes both changes.
local function merged(current, old, new)
  local total, last_day, count = activity(current)
  local old_total, _, old_count = activity(old)
  local new_total, new_last_day, new_count = activity(new)
  last_day = math.max(last_day, new_last_day)
  local pieces = {struct.pack('<i8i8', total + new_total - old_total, last_day)}
  for day = last_day, last_day - DAYS + 1, -1 do
    pieces[#pieces + 1] = struct.pack('<I4', count(day) + new_count(day) - old_count(day))
  end
  return table.concat(pieces)
end

-- The writer numbered its rows on from `base`, not knowing what others have committed.
local last = math.max(tonumber(meta[2]) or 0, tonumber(meta[3]) or 0)
local shift = base and last - base or 0
local function renumbered(packed)
  local seq = struct.unpack('<i8', packed) + shift
  last = math.max(last, seq)
  return struct.pack('<i8', seq) .. string.sub(packed, 9), string.format('%d', seq)
end

for i = FIRST, #ARGV, 4 do
  local table, key, old, new = tonumber(ARGV[i]), ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  if table == JOURNAL and new == '' then
    redis.call('ZREMRANGEBYSCORE', KEYS[JOURNAL], key, key)
  elseif table == JOURNAL then
    local entry, seq = renumbered(new)
    redis.call('ZADD', KEYS[JOURNAL], seq, entry)
  else
    if table == IDS and old == '' then
      new = renumbered(new)
    elseif table == MERCHANTS and old ~= UNREAD then
      local current = stored(table, key)
      if current ~= old then new = merged(current, old, new) end
    end
    if new == '' then redis.call('HDEL', KEYS[table], key) else redis.call('HSET', KEYS[table], key, new) end
  end
end
redis.call('HSET', KEYS[META], 'last', string.format('%d', last))
if turn then redis.call('DEL', KEYS[TURN]) end
return 'done'
