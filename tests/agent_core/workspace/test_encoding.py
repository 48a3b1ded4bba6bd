import pytest

from jace.agent_core.workspace.encoding import decode

SAMPLES = {
    "gbk": [
        "中",
        "行\n# " * 40,
        "变量",
        "错误",
        "版本",
        "头文件",
        "订单",
        "這是繁體",
        "用户登录模块，负责校验密码并且生成会话令牌。",
    ],
    "gb18030": ["用户登录模块😀"],
    "big5": ["設定檔", "這是一個用來計算訂單總價的函數，其中包括稅費和運費。"],
    "cp932": ["日本語のコメント", "これは注文の合計金額を計算する関数です。"],
    "euc_jp": ["これは注文の合計金額を計算する関数です。"],
    "cp1250": ["Příliš žluťoučký kůň"],
    "cp949": ["설정", "안녕하세요 주문 합계를 계산하는 함수입니다 세금 포함"],
    "cp1251": ["Привет", "Это функция для расчёта цены с налогом и доставкой"],
    "cp1252": ["Größe", "“quoted” – text", "modèle", "informação", "créée à l’été " * 20],
}


@pytest.mark.parametrize(("name", "text"), [(name, text) for name, texts in SAMPLES.items() for text in texts])
def test_one_comment_is_enough_to_read_a_file_in_its_code_page(name, text):
    source = f"x = 1\n# {text}\n"
    found, encoding = decode(source.encode(name), "f")
    assert (found, encoding.name) == (source, name)
