# Model-labelled conversations, set aside. Tune nothing on them.
agent: ../../shop_agent.yaml
conversations:
  - name: a late parcel
    turns:
    - user: my package still hasn't shown up
    - user: it's A-70415
      call: TrackOrder
      arguments:
        order_id: A-70415
    - user: alright, I'll wait
  - name: a budget afterwards
    turns:
    - user: need a new backpack
      call: SearchProducts
      arguments:
        query: ~backpack
    - user: too pricey, anything below 80 bucks?
      call: SearchProducts
      arguments:
        query: ~backpack
        max_price: 80
    - user: ok get me the Summit one
      call: PlaceOrder
      row:
        position: 2
      then: approve
  - name: not what was ordered
    turns:
    - user: you sent me a stove but I ordered a lantern. I want a refund
    - user: order no. A-61877
      call: ReturnOrder
      arguments:
        order_id: A-61877
        reason: wrong item
      then: approve
  - name: rejected for the count
    turns:
    - user: im lookign for water bottles
      call: SearchProducts
      arguments:
        query: ~water bottle
    - user: order the least expensive one
      call: PlaceOrder
      row:
        lowest: price
      then: reject
    - user: sorry, I wanted 2 of them
      call: PlaceOrder
      arguments:
        quantity: 2
      row:
        lowest: price
      then: approve
  - name: no longer needed
    turns:
    - user: Hello!
    - user: how do I return order A-20934?
    - user: nothing wrong with it, I just don't want it anymore
      call: ReturnOrder
      arguments:
        order_id: A-20934
        reason: changed mind
      then: approve
  - name: a trip coming up
    turns:
    - user: I'm going hiking in Scotland next month and I don't own a rain jacket
      call: SearchProducts
      arguments:
        query: ~jacket
    - user: The last one please
      call: PlaceOrder
      row:
        position: 3
      then: approve
