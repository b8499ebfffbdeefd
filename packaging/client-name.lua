-- For HAProxy before 2.9, which lacks fc_pp_tlv: the first name that --send-proxy-identity gives.
-- Use it as lua.client_name, on a TCP frontend without accept-proxy.
local ADDRESS_LEN = { [0x11] = 12, [0x21] = 36 }
local NAME = 0xe0

core.register_fetches("client_name", function(txn)
    local header = txn.req:dup()
    local family, len = string.unpack(">BI2", header, 14)
    local at = 17 + (ADDRESS_LEN[family] or 0)
    while at < 17 + len do
        local kind, value
        kind, value, at = string.unpack(">Bs2", header, at)
        if kind == NAME then
            return value
        end
    end
end)
