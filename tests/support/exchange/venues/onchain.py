"""Coin Metrics, blockchain.com, DefiLlama, and the sources on Ethereum."""

from tapeline.core.times import DAY_MS
from tests.support.exchange.daily import date, days, value
from tests.support.exchange.replies import Reply

COIN_METRICS_PAGE = 250
ETHERSCAN_KEY = "FREEKEY123"
GWEI = 10**9


def asset_metrics(exchange, request):
    query = request.query
    asset, metric = query["assets"], query["metrics"]
    rows = [
        {"asset": asset, "time": f"{date(day)}T00:00:00.000000000Z", metric: str(each)}
        for day, each in days(exchange, f"{asset}/{metric}", DAY_MS).items()
        if date(day) >= query.get("start_time", "")
    ]
    start = int(query.get("next_page_token", 0))
    end = start + exchange.data.get("coin_metrics_page", COIN_METRICS_PAGE)
    return {"data": rows[start:end]} | ({"next_page_token": str(end)} if end < len(rows) else {})


def chart(exchange, request):
    rows = list(days(exchange, request.address.rpartition("/")[2], DAY_MS).items())
    span = request.query["timespan"]
    rows = rows if span == "all" else rows[-int(span.removesuffix("days")) :]
    rows = rows if request.query.get("sampled") == "false" else rows[::4]
    return {"status": "ok", "period": "day", "values": [{"x": d // 1000, "y": v} for d, v in rows]}


def locked(exchange, _request):
    return [{"date": day // 1000, "tvl": each} for day, each in days(exchange, "tvl").items()]


def traded(exchange, request):
    rows = [[day // 1000, each] for day, each in days(exchange, "dex").items()]
    return {"totalDataChart": rows if request.query["excludeTotalDataChart"] == "false" else []}


def fee_history(_exchange, request):
    """Of four blocks, one empty. The next block's base fee is 6 gwei."""
    assert request.body["method"] == "eth_feeHistory"
    tips = [(1, 2, 5), (0, 0, 0), (1, 3, 7), (2, 4, 9)]
    result = {
        "oldestBlock": "0x14f0000",
        "baseFeePerGas": [hex(fee * GWEI) for fee in (5, 5, 4, 5, 6)],
        "gasUsedRatio": [0.5, 0, 0.75, 0.55],
        "reward": [[hex(tip * GWEI // 10) for tip in block] for block in tips],
    }
    return {"jsonrpc": "2.0", "id": request.body["id"], "result": result}


def base_fees(exchange, _request):
    rows = days(exchange, "base-fee").items()
    return {"since_burn": [{"timestamp": f"{date(d)}T00:00:00Z", "wei": v * GWEI} for d, v in rows]}


def staking(exchange, _request):
    return [
        {"date": date(day), "staked_amount": each, "supply": value("eth/SplyCur", day), "apr": 3.1}
        for day, each in days(exchange, "staked").items()
    ]


def etherscan(_exchange, request):
    if (key := request.query["apikey"]) != ETHERSCAN_KEY:
        return Reply({"status": "0", "message": "NOTOK", "result": f"Invalid API Key {key}"})
    ether = {"EthSupply": 122_000_000, "Eth2Staking": 2_500_000, "BurntFees": 4_500_000}
    ether |= {"WithdrawnTotal": 7_000_000}
    return {"status": "1", "result": {name: str(each * 10**18) for name, each in ether.items()}}


ROUTES = {
    "community-api.coinmetrics.io/v4/timeseries/asset-metrics": asset_metrics,
    "api.blockchain.info/charts/*": chart,
    "api.llama.fi/v2/historicalChainTvl/Ethereum": locked,
    "api.llama.fi/overview/dexs/ethereum": traded,
    "ethereum-rpc.publicnode.com": fee_history,
    "ultrasound.money/api/v2/fees/base-fee-over-time": base_fees,
    "raw.githubusercontent.com/etheralpha/validatorqueue-com/main/historical_data.json": staking,
    "api.etherscan.io/v2/api": etherscan,
}
