# Model-written, model-labelled conversations, set aside for scoring. Do not tune on them.
agent: ../../shop_agent.yaml
conversations:
  - name: headlamps for the scouts
    turns:
      - user: Scout leader here, shopping for headlamps. Budget is 35 each tops
        call: SearchProducts
        arguments: {query: [~headlamp, ~head lamp], max_price: 35}
      - user: 8 of the Summit ones
        call: PlaceOrder
        arguments: {quantity: 8}
        row: {position: 2}
        then: reject
      - user: forgot the leaders need them too, I need 11
        call: PlaceOrder
        arguments: {quantity: 11}
        row: {position: 2}
        then: approve
  - name: a cracked stove
    turns:
      - user: Opened the box and the stove is cracked right down the side. Not impressed. I want my money back
      - user: order no. is A-54902
        call: ReturnOrder
        arguments: {order_id: A-54902, reason: damaged}
        then: approve
  - name: a late parcel in portuguese
    turns:
      - user: Oi, meu pedido ainda não chegou, tem como ver onde está?
      - user: o número é A-73016
        call: TrackOrder
        arguments: {order_id: A-73016}
      - user: beleza, valeu!
  - name: a parcel and a hammock
    turns:
      - user: When does A-18843 get here? Also show me your hammocks
        calls:
          - {call: TrackOrder, arguments: {order_id: A-18843}}
          - {call: SearchProducts, arguments: {query: ~hammock}}
      - user: cheapest hammock will do me, order it
        call: PlaceOrder
        row: {lowest: price}
        then: approve
