# Model-labelled conversations. The prompts were tuned on these.
agent: ../../shop_agent.yaml
conversations:
  - name: search and buy
    turns:
      - user: I'm looking for a tent
        call: SearchProducts
        arguments: {query: tent}
      - user: I'll take the cheapest
        call: PlaceOrder
        row: {lowest: price}
        then: approve

  - name: track with a number
    turns:
      - user: Where is my order A-48213?
        call: TrackOrder
        arguments: {order_id: A-48213}
      - user: Thank you

  - name: a price limit
    turns:
      - user: Do you have hiking boots under $120?
        call: SearchProducts
        arguments: {query: hiking boots, max_price: 120}
      - user: Order the second one
        call: PlaceOrder
        row: {position: 2}
        then: approve

  - name: return, one detail at a time
    turns:
      - user: I want to return something
      - user: A-33108
      - user: It arrived broken
        call: ReturnOrder
        arguments: {order_id: A-33108, reason: damaged}
        then: approve

  - name: buy without a product
    turns:
      - user: I want to buy something
      - user: A sleeping bag
        call: SearchProducts
        arguments: {query: sleeping bag}

  - name: by brand, with a quantity
    turns:
      - user: Show me headlamps
        call: SearchProducts
        arguments: {query: [headlamps, headlamp]}
      - user: I'd like 3 of the Summit ones
        call: PlaceOrder
        arguments: {quantity: 3}
        row: {position: 2}
        then: approve

  - name: small talk only
    turns:
      - user: Good evening
      - user: Who am I talking to?

  - name: track, then return it
    turns:
      - user: Can you check on order A-12055?
        call: TrackOrder
        arguments: {order_id: A-12055}
      - user: I changed my mind, I want to send it back
        call: ReturnOrder
        arguments: {order_id: A-12055, reason: changed mind}
        then: approve

  - name: typos
    turns:
      - user: were is my ordr A-55121
        call: TrackOrder
        arguments: {order_id: A-55121}

  - name: the number corrected
    turns:
      - user: Track order A-20001
        call: TrackOrder
        arguments: {order_id: A-20001}
      - user: Oops, I meant A-20010
        call: TrackOrder
        arguments: {order_id: A-20010}

  - name: another search
    turns:
      - user: Find me a kayak
        call: SearchProducts
        arguments: {query: kayak}
      - user: Hmm, show me paddles instead
        call: SearchProducts
        arguments: {query: [paddles, paddle]}

  - name: the reason first
    turns:
      - user: The jacket you sent is too small, can I send it back?
      - user: Order number A-64090
        call: ReturnOrder
        arguments: {order_id: A-64090, reason: wrong size}
        then: approve

  - name: a known product
    turns:
      - user: Please order 2 of product P512
        call: PlaceOrder
        arguments: {product_id: P512, quantity: 2}
        then: approve

  - name: the quantity corrected over an approval
    turns:
      - user: water bottles
        call: SearchProducts
        arguments: {query: [water bottles, water bottle]}
      - user: Buy the Alpine one
        call: PlaceOrder
        row: {position: 1}
      - user: Make that 4
        call: PlaceOrder
        arguments: {quantity: 4}
        row: {position: 1}
        then: approve

  - name: just browsing
    turns:
      - user: What gloves do you have?
        call: SearchProducts
        arguments: {query: gloves}
      - user: Which one is the cheapest?
      - user: Okay, maybe later

  - name: an unrelated question
    turns:
      - user: What's the capital of Australia?
      - user: Anyway, has A-70443 shipped yet?
        call: TrackOrder
        arguments: {order_id: A-70443}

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

  - name: best reviews
    turns:
    - user: hi, do you sell sleeping bags?
      call: SearchProducts
      arguments:
        query: ~sleeping bag
    - user: I'll have the one with the best reviews
      call: PlaceOrder
      row:
        highest: rating
      then: approve
  - name: too small
    turns:
    - user: The jacket from order A-55102 is way too small, I'd like to send it back
      call: ReturnOrder
      arguments:
        order_id: A-55102
        reason: wrong size
      then: approve
  - name: three of them
    turns:
    - user: show me headlamps
      call: SearchProducts
      arguments:
        query: ~headlamp
    - user: what's the rating on the first one?
    - user: good enough, I'll take three of those
      call: PlaceOrder
      arguments:
        quantity: 3
      row:
        position: 1
      then: approve
  - name: bought, then tracked
    turns:
    - user: camping chair, max $60
      call: SearchProducts
      arguments:
        query: ~chair
        max_price: 60
    - user: buy {row3.product_id}
      call: PlaceOrder
      row:
        position: 3
      then: approve
    - user: when will it get here?
      call: TrackOrder
      arguments:
        order_id: '{result.order_id}'
  - name: another product
    turns:
    - user: Got any kayaks?
      call: SearchProducts
      arguments:
        query: ~kayak
    - user: hmm, actually show me paddle boards instead
      call: SearchProducts
      arguments:
        query: ~paddle
    - user: just browsing for now, thanks
  - name: two orders
    turns:
    - user: status of A-11820?
      call: TrackOrder
      arguments:
        order_id: A-11820
    - user: and A-11954
      call: TrackOrder
      arguments:
        order_id: A-11954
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
