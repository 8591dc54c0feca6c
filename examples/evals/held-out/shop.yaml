# Model-labelled conversations. Set aside before any tuning: run it for final figures only.
agent: ../../shop_agent.yaml
conversations:
  - name: track without a number
    turns:
      - user: My package still hasn't arrived
      - user: It's A-90017
        call: TrackOrder
        arguments: {order_id: A-90017}

  - name: return, all at once
    turns:
      - user: I'd like a refund for order A-77452, it's the wrong size
        call: ReturnOrder
        arguments: {order_id: A-77452, reason: wrong size}
        then: approve

  - name: the best rated
    turns:
      - user: I need a rain jacket
        call: SearchProducts
        arguments: {query: rain jacket}
      - user: Get me the one with the best rating
        call: PlaceOrder
        row: {highest: rating}
        then: approve

  - name: the limit added later
    turns:
      - user: do you sell backpacks
        call: SearchProducts
        arguments: {query: [backpacks, backpack]}
      - user: Anything below 80 dollars?
        call: SearchProducts
        arguments: {query: [backpacks, backpack], max_price: 80}

  - name: by product number
    turns:
      - user: I want to buy a camping stove
        call: SearchProducts
        arguments: {query: camping stove}
      - user: "{row3.product_id}"
        call: PlaceOrder
        row: {position: 3}
        then: approve
      - user: When will it get here?
        call: TrackOrder
        arguments: {order_id: "{result.order_id}"}

  - name: rejected
    turns:
      - user: Looking for trekking poles, max 60
        call: SearchProducts
        arguments: {query: trekking poles, max_price: 60}
      - user: the first
        call: PlaceOrder
        row: {position: 1}
        then: reject
      - user: I'll leave it for today

  - name: the wrong item
    turns:
      - user: Hi!
      - user: You sent me the wrong item in order A-81276 and I want my money back
        call: ReturnOrder
        arguments: {order_id: A-81276, reason: wrong item}
        then: approve

  - name: a gift
    turns:
      - user: My dad loves fishing and I'd like to get him a fishing rod for up to 150 dollars
        call: SearchProducts
        arguments: {query: fishing rod, max_price: 150}
      - user: The Trailhead sounds right
        call: PlaceOrder
        row: {position: 3}
        then: approve
