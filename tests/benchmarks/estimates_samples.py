"""Texts of the kinds that tokenizers count differently."""

import base64
import json
import random
import string
import uuid

_noise = random.Random(0)
_CODE = '''
def merge_ranges(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the ranges that touch or overlap."""
    merged = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged
'''
_ROWS = [{"id": _noise.randrange(10**6), "status": "shipped", "total": n * 1.25} for n in range(40)]

SAMPLES = {
    "English": (
        "The delivery was promised for Tuesday, but the warehouse had already closed when the driver "
        "arrived. We apologised to the customer, refunded the shipping charge and scheduled another "
        "attempt for the following morning. Please check whether other orders were affected."
    ),
    "German": (
        "Die Lieferung war für Dienstag zugesagt, doch das Lager hatte bereits geschlossen, als der Fahrer "
        "ankam. Wir haben uns beim Kunden entschuldigt und die Versandkosten zurückerstattet."
    ),
    "Python": _CODE,
    "JavaScript": "const f=(a,b)=>a.filter(x=>b.has(x.id)).map(({id:i,v})=>[i,v??0]);export{f as default};",
    "JSON": json.dumps(_ROWS),
    "Chinese": (
        "这批货原定星期二送达，但司机到达时仓库已经关门。我们向客户道歉，退还了运费，"
        "并安排第二天上午再次配送。请检查其他订单是否也受到影响。"
    ),
    "Japanese": (
        "配達は火曜日の予定でしたが、運転手が着いたときには倉庫はすでに閉まっていました。"
        "お客様にお詫びして送料を返金し、翌朝の再配達を手配しました。"
    ),
    "Korean": (
        "배송은 화요일로 약속되었지만 기사가 도착했을 때 창고는 이미 문을 닫은 뒤였습니다. "
        "고객에게 사과하고 배송비를 환불한 다음 이튿날 아침으로 다시 예약했습니다."
    ),
    "Russian": (
        "Доставку обещали во вторник, но когда приехал водитель, склад уже закрылся. "
        "Мы извинились перед клиентом и вернули стоимость доставки."
    ),
    "base64": base64.b64encode(_noise.randbytes(3000)).decode(),
    "UUIDs": "\n".join(str(uuid.UUID(bytes=_noise.randbytes(16))) for _ in range(50)),
    "random letters": "".join(_noise.choices(string.ascii_lowercase, k=2000)),
    "DNA": "".join(_noise.choices("ACGT", k=2000)),
    "emoji": "".join(chr(_noise.randrange(0x1F300, 0x1F650)) for _ in range(300)),
}
